use super::*;
use crate::model::chance::{Chance, Contact, Contacts, Entropy, Seed, Tick, TickPlace, TickRole};
use crate::model::{Digest, GapKind};

/// A shell with the children 1, 2 and 3, and 4 a child of 1. Process 1 reads the credentials.
fn family(lab: &mut Lab, change: impl FnOnce(&mut Contacts)) {
    let parents = [None, Some(0), Some(0), Some(0), Some(1)];
    let contact = |(name, parent)| Contact { threads: vec![name], parent, has_executed: true, ..Contact::default() };
    let files = vec![(path::absolute(PROJECT, b".netrc"), vec![1])];
    let mut contacts = Contacts { processes: (0..).zip(parents).map(contact).collect(), files, pipes: Vec::new() };
    change(&mut contacts);
    let seeds = (0..5).map(|process| Seed { process, bytes: Digest::of([process as u8]), tally: 1 }).collect();
    let tick =
        |thread| Tick { place: TickPlace { thread, clock: 0, depth: 0 }, turn: 0, nanos: 1, role: TickRole::Seed };
    let entropy = Some(Entropy { seeds, ..Entropy::default() });
    lab.world.chance = Chance { entropy, clock: (0..5).map(tick).collect(), contacts: Some(contacts.into()) };
}

/// The store and the journal take only what is sealed.
fn kept(gaps: Vec<Gap>, change: impl FnOnce(&mut Contacts)) -> Vec<u64> {
    let mut lab = Lab::new().file(".netrc", &format!("machine example.org password {SECRET}"));
    family(&mut lab, change);
    assert!(lab.seal_with(Vec::new(), gaps).withheld.contains(&"entropy".into()));
    let Chance { entropy, clock, contacts } = lab.world.chance;
    let kept = Vec::from_iter(entropy.unwrap().seeds.iter().map(|seed| seed.process));
    assert_eq!((Vec::from_iter(clock.iter().map(|tick| tick.place.thread)), contacts), (kept.clone(), None));
    kept
}

#[test]
fn the_draws_of_a_process_near_a_secret_go_and_the_others_stay() {
    let of = |change: fn(&mut Contacts)| kept(Vec::new(), change);
    assert_eq!(of(|_| {}), [2, 3]);
    assert_eq!(of(|contacts| contacts.processes[2].is_exposed = true), [3]);
    assert_eq!(of(|contacts| contacts.pipes.push(vec![3, 4])), [2]);
    assert_eq!(of(|contacts| contacts.files.push(("/tmp/draft".into(), vec![2, 1]))), [3]);
    assert_eq!(of(|contacts| contacts.processes[3].is_captured = true), [2]);
}

#[test]
fn all_go_where_it_is_not_known_whose_they_are() {
    assert!(kept(Vec::new(), |contacts| contacts.files.clear()).is_empty());
    assert!(kept(Vec::new(), |contacts| contacts.processes[1].has_executed = false).is_empty());
    assert!(kept(vec![Gap::new(GapKind::Untraced, "hid its memory".to_owned())], |_| {}).is_empty());
}
