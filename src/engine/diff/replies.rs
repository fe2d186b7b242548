//! How the exchanges of one `http:` component differ between two bundles.

use std::collections::{BTreeMap, VecDeque};

use crate::formats::http::coding::read_up_to;
use crate::formats::http::fields::Fields;
use crate::model::Blob;
use crate::model::http::{Exchange, Field, FieldChange, Headers, Request};
use crate::store::Staging;
use crate::text::{count, from_where_they_part, size};

const LONGEST_BODY: u64 = 1 << 20;
const REPLIES_SHOWN: usize = 4;
const FIELDS_SHOWN: usize = 3;
const LONGEST_VALUE: usize = 120;

/// Lines as a patch has them.
pub fn patch([a, b]: [&[&Exchange]; 2], staging: &Staging) -> String {
    let read = |body: Blob, headers: &Headers| read_up_to(LONGEST_BODY, staging.open(body).ok()?, headers);
    let fields = |request: &Request| Fields::of(request, read(request.body, &request.headers).as_deref(), &[]);
    let mut unpaired = BTreeMap::<_, VecDeque<&Exchange>>::new();
    b.iter().for_each(|exchange| unpaired.entry(fields(&exchange.request).digest()).or_default().push_back(exchange));
    let partner = |exchange: &&Exchange| unpaired.get_mut(&fields(&exchange.request).digest())?.pop_front();
    let partners = Vec::from_iter(a.iter().map(partner));
    let pairs = Vec::from_iter((1..).zip(a).zip(partners).filter_map(|((place, a), b)| Some((place, *a, b?))));

    // A reply is laid out in fields as a request is.
    let of_reply = |exchange: &Exchange| match &exchange.reply {
        Some(reply) => {
            fields(&Request { body: reply.body, headers: reply.headers.clone(), ..exchange.request.clone() })
        }
        None => Fields::default(),
    };
    let changed = Vec::from_iter(pairs.iter().filter(|(_, a, b)| a.answer() != b.answer()));
    let changes = changed.iter().take(1000).map(|(place, a, b)| (place, a, b, of_reply(a).changes(&of_reply(b))));
    let mut changes = Vec::from_iter(changes);
    // Ids and dates differ in every reply, so what differs in few comes first.
    let mut frequency = BTreeMap::<Field, usize>::new();
    changes.iter().flat_map(|it| &it.3).for_each(|change| *frequency.entry(change.field.clone()).or_default() += 1);
    changes.iter_mut().for_each(|it| it.3.sort_by_key(|change| frequency[&change.field]));
    changes.sort_by_key(|it| std::cmp::Reverse(it.3.len()));

    let mut lines =
        vec![format!("the reply differs for {} of {} that both made", changed.len(), count(pairs.len(), "request"))];
    for (side, only) in [("A", a.len() - pairs.len()), ("B", b.len() - pairs.len())] {
        lines.extend((only > 0).then(|| format!("only {side} made {}", count(only, "other request"))));
    }
    for (place, a, b, fields) in changes.into_iter().take(REPLIES_SHOWN) {
        let [before, after] =
            [a, b].map(|it| it.answer().map_or("nothing".into(), |it| format!("{}, {}", it.0, size(it.1.size))));
        lines.push(format!("@@ reply {place}: {before} -> {after}"));
        let of_body = fields.iter().filter(|it| matches!(it.field, Field::Member(_) | Field::Body));
        lines.extend(of_body.take(FIELDS_SHOWN).flat_map(both_sides));
    }
    lines.join("\n")
}

fn both_sides(FieldChange { field, recorded, asked }: &FieldChange) -> [String; 2] {
    let name = if let Field::Member(name) = field { format!("{name}: ") } else { String::new() };
    let sides = [recorded, asked].map(|side| side.as_deref().unwrap_or("nothing").replace(['\r', '\n'], " "));
    let [a, b] = from_where_they_part(sides.each_ref().map(String::as_str), LONGEST_VALUE);
    [format!("-{name}{a}"), format!("+{name}{b}")]
}
