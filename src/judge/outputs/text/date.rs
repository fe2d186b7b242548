//! The ways to write a date, and whether one names a moment of a run.

use std::sync::LazyLock;

use bstr::ByteSlice;
use jiff::civil::Date;
use regex::bytes::Regex;

use super::token;
use crate::model::Run;

const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const DAY: i64 = 86_400;
const SLACK: i64 = 2;

pub fn pattern() -> String {
    let month = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|\
                 Aug(?:ust)?|Sep(?:tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";
    let weekday = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?,? )?";
    let (year, mm, dd, d) = (r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:[0-2]\d|3[01])", r"(?:[0-2]?\d|3[01])");
    let zone_name = "UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST|MSK|A[ECW][SD]T|NZ[SD]T|HKT|SGT";
    let zone = format!(r"(?:Z| ?[+-](?:0\d|1[0-4]):?(?:00|30|45)| (?:{zone_name}))");
    let clock = format!(r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:\.\d+)?)?(?:(?: |\xe2\x80\xaf)?[AP]M)?{zone}{{0,2}}");
    let in_name = r"[0-2]\d[-_.h]?[0-5]\d(?:[-_.m]?[0-5]\d(?:[-_.]\d{6})?)?Z?";
    let time = format!(r"(?:(?:[T_:-]|,? +| at ){clock}|[T_/-]{in_name}| [0-2]\d-[0-5]\d-[0-5]\d)");
    [
        format!(r"{weekday}{month} +{d} {clock} {year}"),
        format!(r"{weekday}(?:{month} +{d},? {year}|{d}[ /-]{month}[ /-]{year}){time}?"),
        format!(r"{weekday}{month} *{d}{time}"),
        format!(r"{weekday}{year}(?:-{mm}-|/{mm}/|_{mm}_|\.{mm}\.){dd}{time}?"),
        format!(r"{weekday}(?:{d}/{d}/|{dd}\.{mm}\.|{dd}-{dd}-){year}{time}?"),
        format!(r"\d\d/\d\d/\d\d{time}?"),
        format!(r"{year}{mm}{dd}(?:[T_-]{in_name}|[T -]{clock})"),
        format!(r"[IWEF]{mm}{dd} {clock} +\d+"),
    ]
    .join("|")
}

/// The seconds since 1970 in which a run took place.
#[derive(Clone, Copy)]
pub struct Window {
    start: i64,
    end: i64,
}

impl Window {
    pub fn of(run: &Run) -> Self {
        let start = run.started / 1_000_000_000;
        Self { start: start - SLACK, end: start + run.usage.time.clamp(0.0, 1e9) as i64 + 1 + SLACK }
    }

    /// Whether the `length` seconds from `moment` meet the window.
    fn meets(self, moment: i64, length: i64) -> bool {
        moment <= self.end && moment + length > self.start
    }

    /// Takes a date in any time zone, or a number that counts from 1970.
    pub fn holds(self, text: &[u8]) -> bool {
        let whole = text.split_str(".").next().unwrap_or_default();
        if matches!(whole.len(), 10 | 13 | 16 | 19) && whole.iter().all(u8::is_ascii_digit) {
            return self.meets(integer(&whole[..10]), 1);
        }
        self.readings(text).into_iter().any(|(moment, length)| zones().any(|zone| self.meets(moment - zone, length)))
    }

    /// The dates of two runs in a row, or those of a month later, lie close together. Dates that are drawn do not.
    pub fn finds_far_apart(self, one: &[u8], other: &[u8]) -> bool {
        let [ones, others] = [one, other].map(|text| self.readings(text));
        let distances = ones.iter().flat_map(|(one, _)| others.iter().map(move |(other, _)| (one - other).abs()));
        distances.min().is_some_and(|distance| distance > DAY + 20 * (self.end - self.start))
    }

    /// The time zones in which a time of day falls in the window.
    fn zones_of(self, clock: &[u8]) -> impl Iterator<Item = i64> {
        let time = time_of_day(&numbers(clock), clock).filter(|_| self.end - self.start < 600);
        zones().filter(move |zone| {
            time.is_some_and(|(time, length)| {
                (-1..=1).any(|day| self.meets((self.start.div_euclid(DAY) + day) * DAY + time - zone, length))
            })
        })
    }

    /// Each moment that the text can mean, with its precision in seconds.
    fn readings(self, text: &[u8]) -> Vec<(i64, i64)> {
        let mut numbers = numbers(text);
        let this_year = 1970 + self.start * 400 / (146_097 * DAY);
        let days = match MONTHS.iter().position(|month| text.contains_str(month)) {
            Some(month) if !numbers.is_empty() => {
                let day = numbers.remove(0);
                let year = numbers.iter().position(|&number| number > 1900).map(|at| numbers.remove(at));
                let years = year.map_or(this_year - 1..=this_year + 1, |year| year..=year);
                years.map(|year| [year, month as i64 + 1, day]).collect()
            }
            None if numbers.len() >= 3 => {
                let (a, b, c) = (numbers.remove(0), numbers.remove(0), numbers.remove(0));
                vec![[a, b, c], [c, b, a], [c, a, b]]
            }
            _ => Vec::new(),
        };
        let (time, length) = time_of_day(&numbers, text).unwrap_or((0, DAY));
        let midnight = |[year, month, day]: [i64; 3]| {
            let year = if year < 100 { year + 2000 } else { year };
            let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
            Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs())
        };
        days.into_iter().filter_map(midnight).map(|midnight| (midnight + time, length)).collect()
    }
}

/// Whether two times of day are those of two short runs in one time zone, summer time aside.
pub fn are_clocks_of(windows: [Window; 2], recorded: &[u8], replayed: &[u8]) -> bool {
    let same_place = |a: i64| windows[1].zones_of(replayed).any(|b| matches!((a - b).abs(), 0 | 3600));
    windows[0].zones_of(recorded).any(same_place)
}

fn zones() -> impl Iterator<Item = i64> {
    (-24..=28).map(|halves| halves * 1800).chain([345, 525, 765].map(|minutes| minutes * 60))
}

fn time_of_day(numbers: &[i64], text: &[u8]) -> Option<(i64, i64)> {
    let [hour, minute, ref rest @ ..] = *numbers else { return None };
    let hour = match (text.contains_str("AM"), text.contains_str("PM")) {
        (false, false) => hour,
        (_, is_late) => hour % 12 + 12 * i64::from(is_late),
    };
    let time = hour * 3600 + minute * 60;
    (hour < 24).then(|| rest.first().map_or((time, 60), |second| (time + second, 1)))
}

/// The numbers in order, with runs such as `20261225` and `093000` taken apart.
fn numbers(text: &[u8]) -> Vec<i64> {
    static DIGITS: LazyLock<Regex> = LazyLock::new(|| token::pattern(r"\d+"));
    let mut numbers = Vec::new();
    for digits in DIGITS.find_iter(text).take(7).map(|found| found.as_bytes()) {
        let is_year = digits.len() == 4 && numbers.iter().all(|&number| number < 1900) && integer(digits) > 1900;
        let has_year = is_year || (numbers.is_empty() && digits.len() >= 8);
        let (year, pairs) = digits.split_at(if has_year { 4 } else { 0 });
        numbers.extend(has_year.then(|| integer(year)));
        numbers.extend(pairs.chunks(2).map(integer));
    }
    numbers
}

fn integer(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}
