//! Follows one run's streams, tells how far they agree, and ends the run if a quick replay has seen enough.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::beginning::{Beginning, LONGEST, Written};
use super::differs;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::session::Watcher;
use crate::session::runner::Follower;
use crate::session::workspace::now;
use crate::sync::locked;

/// The run may be timed, so looking takes at most this part of the time.
const PART_OF_TIME: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    AtDeadline,
    AtDifference,
}

pub struct Watch {
    beginning: Arc<Beginning>,
    watcher: Arc<dyn Watcher>,
    /// Without one, the run is never ended.
    deadline: Option<Instant>,
    /// A run that was ended at a difference. This one is ended there only if it has the same.
    earlier: Option<Written>,
    start: (Instant, i64),
    state: Mutex<State>,
}

struct State {
    next_look: Instant,
    lengths: [usize; 2],
    has_differed: bool,
    cut: Option<Cut>,
}

impl Watch {
    pub fn new(
        beginning: Arc<Beginning>,
        watcher: Arc<dyn Watcher>,
        deadline: Option<Instant>,
        earlier: Option<Written>,
    ) -> Arc<Self> {
        let state = State { next_look: Instant::now(), lengths: [0; 2], has_differed: false, cut: None }.into();
        Arc::new(Self { beginning, watcher, deadline, earlier, start: (Instant::now(), now()), state })
    }

    pub fn cut(&self) -> Option<Cut> {
        locked(&self.state).cut
    }

    fn look(&self, written: &Written, state: &mut State) {
        // What cannot be judged now is judged in the end, which reports the error.
        let differ = |runs: &[&Written]| self.beginning.judge(runs).is_ok_and(|outcomes| outcomes.iter().any(differs));
        let is_different = differ(&[written]);
        let reach = self.beginning.reach(written);
        if reach.done > 0 || is_different {
            // The text is not masked yet, so none of it is shown.
            self.watcher.progress(&Note::from(Notice::SoFar { reach, agrees: !is_different }).text);
        }
        state.has_differed = is_different;
        if is_different && self.deadline.is_some() && self.earlier.as_ref().is_none_or(|it| differ(&[written, it])) {
            state.cut = Some(Cut::AtDifference);
        }
    }
}

impl Follower for Watch {
    fn has_seen_enough(&self, streams: &dyn Fn(u64) -> [Vec<u8>; 2]) -> bool {
        let (state, now) = (&mut *locked(&self.state), Instant::now());
        if state.cut.is_none() && self.deadline.is_some_and(|deadline| now >= deadline) {
            state.cut = Some(Cut::AtDeadline);
        } else if state.cut.is_none() && !state.has_differed && now >= state.next_look {
            let streams = streams(LONGEST);
            let lengths = streams.each_ref().map(Vec::len);
            if std::mem::replace(&mut state.lengths, lengths) != lengths {
                self.look(&Written::so_far(self.start.1, self.start.0.elapsed().as_secs_f64(), streams), state);
            }
            let rest = now.elapsed() * if self.deadline.is_some() { PART_OF_TIME / 10 } else { PART_OF_TIME };
            state.next_look = Instant::now() + rest.min(Duration::from_secs(60));
        }
        state.cut.is_some()
    }
}
