//! The SASL mechanisms, and the one message of PLAIN (RFC 4616) and of OAUTHBEARER (RFC 7628).

use hopline_cluster::ScramHash;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Mechanism {
    Plain,
    Scram(ScramHash),
    Bearer,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::Bearer => "OAUTHBEARER",
        }
    }
}

impl TryFrom<String> for Mechanism {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let all = [Self::Plain, Self::Scram(ScramHash::Sha256), Self::Scram(ScramHash::Sha512), Self::Bearer];
        let found = all.into_iter().find(|mechanism| mechanism.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or("a mechanism is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")
    }
}

/// The user and the password. As in Kafka, nobody may ask to act as another.
pub fn plain(message: &str) -> Option<(&str, &str)> {
    let [acting_as, user, password] = message.splitn(4, '\0').collect::<Vec<_>>().try_into().ok()?;
    let is_sound = !user.is_empty() && !password.is_empty() && (acting_as.is_empty() || acting_as == user);
    is_sound.then_some((user, password))
}

/// Whom the client asks to act as, which may be empty, and the token.
pub fn bearer(message: &str) -> Option<(&str, &str)> {
    let (acting_as, fields) = without_header(message)?;
    let mut given = fields.split('\u{1}').filter_map(|field| field.strip_prefix("auth="));
    let (scheme, token) = given.next()?.split_once(' ')?;
    // Of two tokens, a broker might read the other.
    (scheme.eq_ignore_ascii_case("bearer") && given.next().is_none()).then_some((acting_as, token.trim()))
}

/// Takes off the GS2 header of SCRAM and OAUTHBEARER, and gives the name in it too. Kafka has no channel binding.
pub fn without_header(message: &str) -> Option<(&str, &str)> {
    let (acting_as, rest) = message.strip_prefix(['n', 'y'])?.strip_prefix(',')?.split_once(',')?;
    Some((if acting_as.is_empty() { "" } else { acting_as.strip_prefix("a=")? }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_read_one_way_or_not_at_all() {
        assert_eq!([plain("\0a\0p w"), plain("a\0a\0p w")], [Some(("a", "p w")); 2]);
        for bad in ["", "a\0p", "b\0a\0p", "\0\0p", "\0a\0", "\0a\0p\0q"] {
            assert_eq!(plain(bad), None, "{bad:?}");
        }
        assert_eq!(bearer("n,,\u{1}auth=Bearer t\u{1}x=y\u{1}\u{1}"), Some(("", "t")));
        assert_eq!(bearer("n,a=me,\u{1}host=h\u{1}auth=bearer  t\u{1}\u{1}"), Some(("me", "t")));
        for bad in
            ["", "\u{1}", "n,,\u{1}auth=Basic t", "n,,\u{1}auth=Bearer t\u{1}auth=Bearer u", "p=x,,auth=Bearer t"]
        {
            assert_eq!(bearer(bad), None, "{bad:?}");
        }
    }
}
