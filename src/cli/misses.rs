//! The words for a request that the recording has no reply to.

use crate::formats::http::fields::without_indices;
use crate::model::http::{Field, FieldChange, Miss, Missing};
use crate::text::{count, shortened};

const FIELDS_SHOWN: usize = 3;
const LONGEST_VALUE: usize = 100;

pub fn text(Miss { request, why }: &Miss) -> String {
    let request = shortened(request, 2 * LONGEST_VALUE);
    match why {
        Missing::NothingRecorded => format!("the run asked for {request}, and the recorded run asked for nothing"),
        Missing::UsedUp(times) => {
            format!(
                "the run asked for {request} once more than the recorded run, which made that very request {}",
                count(*times, "time")
            )
        }
        Missing::Withheld => format!("the run asked for {request}, whose exchange is withheld"),
        Missing::Differs { nearest, fields } => {
            let mut changes = Vec::from_iter(fields.iter().take(FIELDS_SHOWN).map(change));
            changes.extend((fields.len() > FIELDS_SHOWN).then(|| count(fields.len() - FIELDS_SHOWN, "more field")));
            let nearest = shortened(nearest, 2 * LONGEST_VALUE);
            let nearest = if nearest == request { String::new() } else { format!(", {nearest},") };
            format!("{request} was not recorded; the nearest request{nearest} differs in {}", changes.join("; "))
        }
    }
}

/// The fields that `--ignore-field` would have to name, if it can name them all.
pub fn ignorable(miss: &Miss) -> Option<Vec<String>> {
    let Missing::Differs { fields, .. } = &miss.why else { return None };
    let name = |change: &FieldChange| match &change.field {
        Field::Query(name) | Field::Member(name) => Some(without_indices(name)),
        _ => None,
    };
    fields.iter().map(name).collect::<Option<Vec<_>>>().filter(|names| names.len() <= FIELDS_SHOWN)
}

fn change(FieldChange { field, recorded, asked }: &FieldChange) -> String {
    let name = match field {
        Field::Method => "its method".into(),
        Field::Address => "its address".into(),
        Field::Body => "its body".into(),
        Field::Query(name) => format!("the query's {name}"),
        Field::Header(name) => format!("the header {name}"),
        Field::Member(name) => name.clone(),
    };
    let sides = [recorded, asked].map(|side| side.as_deref().unwrap_or("nothing"));
    let [recorded, asked] = crate::text::from_where_they_part(sides, LONGEST_VALUE);
    format!("{}: {recorded} -> {asked}", shortened(&name, LONGEST_VALUE))
}
