use super::*;
use crate::jaws::model::*;

/// A class with the words of a set-up, such as `on=5 latch`.
pub fn action(setup: &str, text: &str) -> Event {
    let seconds = |name| setup.split(' ').find_map(|word| word.strip_prefix(name)?.parse().ok());
    Event::Classify(Some(Arc::new(Action {
        system: "RF".to_owned(),
        priority: Priority::P3_MINOR,
        rationale: text.to_owned(),
        correctiveaction: "c".to_owned(),
        latchable: setup.contains("latch"),
        filterable: !setup.contains("unfilterable"),
        ondelayseconds: seconds("on="),
        offdelayseconds: seconds("off="),
    })))
}

pub fn alarm(class: &str, parent: Option<&str>, text: Option<&str>) -> Event {
    Event::Register(Some(Arc::new(Alarm { screencommand: text.map(str::to_owned), ..Alarm::new(class, parent) })))
}

pub fn event(word: &str) -> Event {
    let (verb, second) = word.trim_end_matches(')').split_once('(').unwrap_or((word, "0"));
    let set = |value: Override| Event::Override(value.kind(), Some(value));
    match verb {
        "up" => Event::Activate(Some(Activation::Activation {})),
        "down" => Event::Activate(Some(Activation::NoActivation {})),
        "err" => Event::Activate(Some(Activation::ChannelErrorActivation { error: None })),
        "ack" => Event::Override(Kind::Latched, None),
        "shelve" | "oneshot" => set(Override::Shelved(ShelvedOverride {
            oneshot: verb == "oneshot",
            expiration: second.parse::<i64>().unwrap() * 1000,
            reason: Reason::Other,
            comments: None,
        })),
        "unshelve" => Event::Override(Kind::Shelved, None),
        "disable" => set(Override::Disabled(DisabledOverride { comments: None })),
        "enable" => Event::Override(Kind::Disabled, None),
        "filter" => set(Override::Filtered(FilteredOverride { filtername: "f".to_owned() })),
        "unfilter" => Event::Override(Kind::Filtered, None),
        "mask" => set(Override::Masked(MaskedOverride {})),
        "delete" => Event::Register(None),
        "orphan" => alarm("plain", None, None),
        _ => panic!("no event {word}"),
    }
}

/// Each step is the second, the event, and the state of X after it. P is its parent, and G is P's.
const SCENARIOS: &str = "
    plain              | 0 up A; 1 up A; 2 down N; 3 err A; 4 down N
    latch              | 0 up AL; 1 down AL; 2 ack N
    latch              | 0 up AL; 1 ack A; 2 up A; 3 down N; 4 up AL
    latch              | 0 ack N; 1 up AL; 2 down AL; 3 edit AL
    latch              | 0 up AL; 1 ack A; 2 restart A; 3 down N
    plain              | 0 up A; 1 shelve(10) NCS; 2 down NCS; 3 up NCS; 10 wait A
    plain              | 0 up A; 1 shelve(10) NCS; 5 shelve(30) NCS; 10 wait NCS; 30 wait A
    plain              | 0 up A; 1 oneshot(60) NOS; 2 down N; 3 up A
    plain              | 0 oneshot(60) NOS; 1 up NOS; 2 down N
    plain              | 0 up A; 1 oneshot(10) NOS; 10 wait A
    plain              | 0 up A; 1 shelve(10) NCS; 5 restart NCS; 10 wait A
    latch              | 0 shelve(10) NCS; 1 up NCS; 2 down NCS; 10 wait N
    latch              | 0 up AL; 1 ack A; 2 shelve(10) NCS; 10 wait AL
    on=5               | 0 up NOn; 4 wait NOn; 5 wait A; 6 down N
    on=5               | 0 up NOn; 2 down N; 3 up NOn; 5 wait NOn; 8 wait A
    on=5 latch         | 0 up NOn; 2 down N; 5 wait N
    on=5 latch         | 0 up NOn; 5 wait AL; 6 down AL; 7 up AL
    on=5               | 0 up NOn; 2 disable ND; 5 wait ND; 9 enable A
    off=5              | 0 up A; 1 down AOff; 3 up A; 4 down AOff; 6 wait AOff; 9 wait N
    off=5 latch        | 0 up AL; 1 down AL; 2 ack AOff; 3 up A; 4 down AOff; 9 wait N
    on=5 off=5         | 0 up NOn; 1 down N; 2 up NOn; 7 wait A; 8 down AOff; 13 wait N
    off=5              | 0 up A; 1 oneshot(60) NOS; 2 down NOS; 7 wait N
    parent             | 0 P.up N; 1 up NM; 2 P.down A; 3 P.up NM; 4 down N
    parent latch       | 0 P.up N; 1 up NM; 2 down N; 3 up NM; 4 P.down AL
    parent grandparent | 0 G.up N; 1 up A; 2 P.up NM; 3 G.down NM; 4 P.disable A
    parent cycle       | 0 P.up N; 1 up A
    plain              | 0 up A; 1 shelve(99) NCS; 2 filter NF; 3 disable ND; 4 enable NF; 5 unfilter NCS; 6 unshelve A
    unfilterable       | 0 up A; 1 filter A
    latch              | 0 up AL; 1 down AL; 2 disable ND; 3 enable AL; 4 ack N";

const EDGES: &str = "
    on=1 latch         | 0 up NOn; 1 down AL
    on=9223372036854775807 | 0 up NOn; 99 wait NOn
    plain              | 0 up A; 1 shelve(-5) A; 2 mask A
    parent cycle       | 0 P.up N; 1 up A; 2 P.orphan NM
    parent             | 0 P.up N; 1 up NM; 2 P.shelve(9) NM; 3 restart NM; 4 P.delete A
    parent off=5       | 0 P.up N; 1 up NM; 2 down NM; 7 wait N";

fn check(table: &str) -> usize {
    const STATES: [&str; 10] = ["ND", "NF", "NM", "NOn", "NOS", "NCS", "AOff", "AL", "A", "N"];
    let scenarios = table.trim().lines().map(|line| line.split_once('|').unwrap());
    let run = |(setup, steps): &(&str, &str)| {
        let (mut engine, parent) = (Engine::default(), setup.contains("parent").then_some("P"));
        let above = if setup.contains("cycle") { Some("X") } else { setup.contains("grandparent").then_some("G") };
        let apply = |engine: &mut Engine, now_ms, name: &str, event: Event| {
            engine.apply(now_ms, &name.into(), &event, None);
        };
        let advance = |engine: &mut Engine, now_ms| {
            while let Some((deadline_ms, name, event)) = engine.due(now_ms) {
                apply(engine, deadline_ms, &name, event);
            }
        };
        apply(&mut engine, 0, "own", action(setup.trim(), "r"));
        for (name, class, parent) in [("X", "own", parent), ("P", "plain", above), ("G", "plain", None)] {
            apply(&mut engine, 0, name, alarm(class, parent, None));
        }
        for step in steps.split(';') {
            let [second, word, expected] = Vec::from_iter(step.split_whitespace())[..] else { panic!("{step}") };
            let now_ms = second.parse::<i64>().unwrap() * 1000;
            advance(&mut engine, now_ms);
            match word.split_once('.').unwrap_or(("X", word)) {
                (_, "wait") => {}
                (_, "restart") => engine = postcard::from_bytes(&postcard::to_stdvec(&engine).unwrap()).unwrap(),
                (_, "edit") => {
                    apply(&mut engine, now_ms, "own", action(setup.trim(), "edited"));
                    apply(&mut engine, now_ms, "X", alarm("own", parent, Some("edited")));
                }
                (name, word) => apply(&mut engine, now_ms, name, event(word)),
            }
            advance(&mut engine, now_ms);
            assert_eq!(STATES[engine.point("X").unwrap().state as usize], expected, "at{step} of {setup}|{steps}");
        }
    };
    scenarios.inspect(run).count()
}

#[test]
fn each_scenario_has_its_states() {
    assert_eq!((check(SCENARIOS), check(EDGES)), (29, 6));
}
