//! A recording's replies, in a queue for each request.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use bstr::ByteSlice;

use super::relay::content_of;
use crate::formats::http::fields::{Fields, distance};
use crate::model::Digest;
use crate::model::http::{Asker, End, Exchange, Miss, Missing, Request, Traffic};
use crate::privacy::RequestMasker;
use crate::store::Staging;
use crate::sync::locked;

/// A slowed run waits about this long for all its replies together, so that the latencies which it prints move.
const SLOWING: Duration = Duration::from_secs(2);
const DELAYS: [Duration; 2] = [Duration::from_millis(3), Duration::from_millis(300)];

pub struct Shelf {
    traffic: Traffic,
    /// Before each reply.
    pub(super) delay: Duration,
    masker: RequestMasker,
    ignored: Vec<String>,
    staging: Staging,
    /// By request: places among the exchanges.
    queues: HashMap<Digest, Vec<usize>>,
    /// How often each request has been made.
    asked: Mutex<HashMap<Digest, usize>>,
}

impl Shelf {
    /// `ignored` names the fields that do not count.
    pub fn new(traffic: Traffic, asker: Asker, masker: RequestMasker, ignored: Vec<String>, staging: &Staging) -> Self {
        let (delay, queues, asked) = Default::default();
        let mut shelf = Self { traffic, delay, masker, ignored, staging: staging.clone(), queues, asked };
        let mut all = HashMap::<Digest, BTreeMap<_, Vec<usize>>>::new();
        for (place, exchange) in shelf.traffic.exchanges.iter().enumerate() {
            // Where several commands made a request, each gets the replies that it had.
            let own = exchange.asker;
            let rank = (exchange.is_spare, own != asker, own.cell != asker.cell, own);
            all.entry(shelf.fields(&exchange.request).digest()).or_default().entry(rank).or_default().push(place);
        }
        shelf.queues = all.into_iter().filter_map(|(key, mut queues)| Some((key, queues.pop_first()?.1))).collect();
        shelf
    }

    pub fn slowed(self) -> Self {
        let share = SLOWING / (self.traffic.exchanges.len() as u32).max(1);
        Self { delay: share.clamp(DELAYS[0], DELAYS[1]), ..self }
    }

    pub(super) fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// Secrets, their marks and their dummies all count as the same.
    fn fields(&self, request: &Request) -> Fields {
        let content = content_of(request, &self.staging).map(|content| self.masker.body(content));
        Fields::of(&self.masker.head(request), content.as_deref(), &self.ignored)
    }

    /// With the part of its body that is asked for, where that was not recorded by itself.
    pub(super) fn take(&self, request: &Request) -> Result<(&Exchange, Option<Range<u64>>), Missing> {
        let fields = self.fields(request);
        let key = fields.digest();
        let turn = *locked(&self.asked).entry(key).and_modify(|turn| *turn += 1).or_default();
        let queue = self.queues.get(&key);
        match queue.and_then(|queue| queue.get(turn)).map(|place| &self.traffic.exchanges[*place]) {
            Some(exchange) if exchange.withheld => Err(Missing::Withheld),
            Some(exchange) => Ok((exchange, None)),
            None => self.cut(request, &fields).ok_or_else(|| match queue {
                Some(queue) => Missing::UsedUp(queue.len()),
                None => self.nearest(request, &fields),
            }),
        }
    }

    fn cut(&self, request: &Request, fields: &Fields) -> Option<(&Exchange, Option<Range<u64>>)> {
        let (from, to) = request.headers.get("range")?.to_str().ok()?.trim().strip_prefix("bytes=")?.split_once('-')?;
        let whole = self.queues.get(&fields.without_range().digest())?.iter().map(|at| &self.traffic.exchanges[*at]);
        let mut whole = whole.filter(|exchange| exchange.end == End::Whole && !exchange.withheld);
        let (exchange, size) = whole.find_map(|it| Some((it, it.answer().filter(|it| it.0 == 200)?.1.size)))?;
        let range = match (from, to) {
            ("", last) => size.saturating_sub(last.parse().ok()?)..size,
            (from, "") => from.parse().ok()?..size,
            (from, to) => from.parse().ok()?..to.parse::<u64>().ok()?.saturating_add(1).min(size),
        };
        (!range.is_empty()).then_some((exchange, Some(range)))
    }

    fn nearest(&self, request: &Request, fields: &Fields) -> Missing {
        let (all, key) = (self.traffic.exchanges.iter(), request.key());
        if all.clone().any(|exchange| exchange.withheld && exchange.request.key() == key) {
            return Missing::Withheld;
        }
        let compared = all.map(|exchange| (&exchange.request, self.fields(&exchange.request).changes(fields)));
        match compared.min_by_key(|(_, changes)| distance(changes)) {
            Some((nearest, fields)) => Missing::Differs { nearest: self.name(nearest), fields },
            None => Missing::NothingRecorded,
        }
    }

    pub(super) fn miss(&self, request: &Request, why: Missing) -> Miss {
        Miss { request: self.name(request), why }
    }

    fn name(&self, request: &Request) -> String {
        self.masker.head(request).key().bare()
    }
}
