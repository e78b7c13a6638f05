//! The records of JAWS 5. Names and order are those of its Avro schemas, and also make the log's stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An Avro enum, with its symbols.
macro_rules! symbols {
    ($name:ident as $avro:literal: $($symbol:ident)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename = $avro)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        pub enum $name { $($symbol),+ }

        impl $name {
            pub const ALL: &[$name] = &[$(Self::$symbol),+];
            pub const SYMBOLS: &[&str] = &[$(stringify!($symbol)),+];

            pub fn symbol(self) -> &'static str {
                Self::SYMBOLS[self as usize]
            }
        }

        /// In any letter case.
        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|one| one.symbol().eq_ignore_ascii_case(&text.replace('-', "_")));
                found.copied().ok_or_else(|| format!("expected one of {}", Self::SYMBOLS.join(", ")))
            }
        }
    };
}

symbols!(Priority as "AlarmPriority": P1_CRITICAL P2_MAJOR P3_MINOR P4_INCIDENTAL);
symbols!(Reason as "ShelvedReason": Stale_Alarm Chattering_Fleeting_Alarm Other);
symbols!(Severity as "SevrEnum": MINOR MAJOR INVALID);
symbols!(Status as "StatEnum": NO_ALARM READ WRITE HIHI HIGH LOLO LOW STATE COS COMM TIMEOUT HW_LIMIT CALC SCAN LINK
    SOFT BAD_SUB UDF DISABLE SIMM READ_ACCESS WRITE_ACCESS);
symbols!(Kind as "OverriddenAlarmType": Disabled Filtered Masked OnDelayed OffDelayed Shelved Latched);
symbols!(State as "AlarmState": NormalDisabled NormalFiltered NormalMasked NormalOnDelayed NormalOneShotShelved
    NormalContinuousShelved ActiveOffDelayed ActiveLatched Active Normal);

macro_rules! records {
    ($($item:item)+) => { $(#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)] $item)+ };
}

records! {
    pub struct Alarm {
        pub action: String,
        pub device: Option<String>,
        pub source: Source,
        pub location: Vec<String>,
        pub managedby: Option<String>,
        pub maskedby: Option<String>,
        pub screencommand: Option<String>,
    }

    pub enum Source {
        Source {},
        EPICSSource { pv: String },
        CALCSource { expression: String },
    }

    /// What a class of alarms shares.
    #[serde(rename = "AlarmAction")]
    pub struct Action {
        pub system: String,
        pub priority: Priority,
        pub rationale: String,
        pub correctiveaction: String,
        pub latchable: bool,
        pub filterable: bool,
        pub ondelayseconds: Option<i64>,
        pub offdelayseconds: Option<i64>,
    }

    pub struct AlarmSystem { pub team: String }

    pub struct AlarmLocation { pub parent: Option<String> }

    pub struct AlarmActivationUnion { pub union: Activation }

    #[allow(clippy::enum_variant_names)]
    pub enum Activation {
        Activation {},
        NoteActivation { note: String },
        EPICSActivation { sevr: Severity, stat: Status },
        ChannelErrorActivation { error: Option<String> },
        NoActivation {},
    }

    pub struct AlarmOverrideKey { pub name: String, pub r#type: Kind }

    pub struct AlarmOverrideUnion { pub union: Override }

    /// Not in the order of [`Kind`].
    pub enum Override {
        #[serde(rename = "DisabledOverride")] Disabled(DisabledOverride),
        #[serde(rename = "FilteredOverride")] Filtered(FilteredOverride),
        #[serde(rename = "LatchedOverride")] Latched(LatchedOverride),
        #[serde(rename = "MaskedOverride")] Masked(MaskedOverride),
        #[serde(rename = "OnDelayedOverride")] OnDelayed(OnDelayedOverride),
        #[serde(rename = "OffDelayedOverride")] OffDelayed(OffDelayedOverride),
        #[serde(rename = "ShelvedOverride")] Shelved(ShelvedOverride),
    }

    pub struct DisabledOverride { pub comments: Option<String> }
    pub struct FilteredOverride { pub filtername: String }
    pub struct LatchedOverride {}
    pub struct MaskedOverride {}
    pub struct OnDelayedOverride { pub expiration: i64 }
    pub struct OffDelayedOverride { pub expiration: i64 }
    pub struct ShelvedOverride { pub oneshot: bool, pub expiration: i64, pub reason: Reason, pub comments: Option<String> }

    #[derive(Default)]
    pub struct AlarmOverrideSet {
        disabled: Option<DisabledOverride>,
        filtered: Option<FilteredOverride>,
        latched: Option<LatchedOverride>,
        masked: Option<MaskedOverride>,
        ondelayed: Option<OnDelayedOverride>,
        offdelayed: Option<OffDelayedOverride>,
        shelved: Option<ShelvedOverride>,
    }

    pub struct EffectiveRegistration { pub alarm: Option<Arc<Alarm>>, pub action: Option<Arc<Action>> }

    pub struct EffectiveNotification {
        pub activation: Option<AlarmActivationUnion>,
        pub overrides: AlarmOverrideSet,
        pub state: State,
    }

    pub struct EffectiveAlarm { pub registration: EffectiveRegistration, pub notification: EffectiveNotification }
}

impl Activation {
    /// A channel error counts, since nobody can tell that all is well.
    pub fn is_active(&self) -> bool {
        *self != Activation::NoActivation {}
    }

    pub fn note(&self) -> Option<String> {
        match self {
            Activation::NoteActivation { note } => Some(note.clone()),
            Activation::EPICSActivation { sevr, stat } => Some(format!("{} {}", sevr.symbol(), stat.symbol())),
            Activation::ChannelErrorActivation { error } => {
                Some(error.as_ref().map_or("channel error".to_owned(), |error| format!("channel error: {error}")))
            }
            Activation::Activation {} | Activation::NoActivation {} => None,
        }
    }
}

impl Override {
    pub fn kind(&self) -> Kind {
        match self {
            Override::Disabled(_) => Kind::Disabled,
            Override::Filtered(_) => Kind::Filtered,
            Override::Latched(_) => Kind::Latched,
            Override::Masked(_) => Kind::Masked,
            Override::OnDelayed(_) => Kind::OnDelayed,
            Override::OffDelayed(_) => Kind::OffDelayed,
            Override::Shelved(_) => Kind::Shelved,
        }
    }

    pub fn expiration_ms(&self) -> Option<i64> {
        match self {
            Override::OnDelayed(OnDelayedOverride { expiration })
            | Override::OffDelayed(OffDelayedOverride { expiration })
            | Override::Shelved(ShelvedOverride { expiration, .. }) => Some(*expiration),
            _ => None,
        }
    }

    pub fn comment(&self) -> Option<&str> {
        match self {
            Override::Disabled(DisabledOverride { comments }) | Override::Shelved(ShelvedOverride { comments, .. }) => {
                comments.as_deref()
            }
            Override::Filtered(filtered) => Some(&filtered.filtername),
            _ => None,
        }
    }
}

impl FromIterator<Override> for AlarmOverrideSet {
    fn from_iter<I: IntoIterator<Item = Override>>(overrides: I) -> AlarmOverrideSet {
        let mut set = AlarmOverrideSet::default();
        for one in overrides {
            match one {
                Override::Disabled(one) => set.disabled = Some(one),
                Override::Filtered(one) => set.filtered = Some(one),
                Override::Latched(one) => set.latched = Some(one),
                Override::Masked(one) => set.masked = Some(one),
                Override::OnDelayed(one) => set.ondelayed = Some(one),
                Override::OffDelayed(one) => set.offdelayed = Some(one),
                Override::Shelved(one) => set.shelved = Some(one),
            }
        }
        set
    }
}

impl AlarmOverrideSet {
    pub fn each(self) -> impl Iterator<Item = Override> {
        let all = [
            self.disabled.map(Override::Disabled),
            self.filtered.map(Override::Filtered),
            self.masked.map(Override::Masked),
            self.ondelayed.map(Override::OnDelayed),
            self.offdelayed.map(Override::OffDelayed),
            self.shelved.map(Override::Shelved),
            self.latched.map(Override::Latched),
        ];
        all.into_iter().flatten()
    }
}

impl State {
    /// Whether it calls for an operator.
    pub fn is_active(self) -> bool {
        matches!(self, State::Active | State::ActiveLatched | State::ActiveOffDelayed)
    }
}

impl Alarm {
    /// One of the class `action`, with no device, location, manager or command, that no particular source raises.
    pub fn new(action: &str, maskedby: Option<&str>) -> Alarm {
        Alarm {
            action: action.to_owned(),
            device: None,
            source: Source::Source {},
            location: Vec::new(),
            managedby: None,
            maskedby: maskedby.map(str::to_owned),
            screencommand: None,
        }
    }
}
