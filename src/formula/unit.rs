//! Units. Times are converted to seconds and sizes to bytes; any other word is a dimension of its own.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// One of this unit in seconds, bytes and so on. NaN after unlike scales were added, as in `ms + s`.
    pub scale: f64,
    powers: BTreeMap<String, i32>,
}

fn convertible(word: &str) -> Option<(f64, &'static str, i32)> {
    let seconds = |scale| Some((scale, "s", 1));
    let bytes = |scale| Some((scale, "B", 1));
    // Case matters only where it tells bits from bytes.
    if word.ends_with('b') && word.starts_with(['K', 'M', 'G', 'T']) {
        return None;
    }
    match word.to_lowercase().as_str() {
        "ps" => seconds(1e-12),
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => seconds(1e-9),
        // In Windows-1252, `µs` has the bytes of a Big5 character, and a file with no other accent is read as that.
        "us" | "µs" | "μs" | "盜" | "usec" | "microsecond" | "microseconds" => seconds(1e-6),
        "ms" | "msec" | "millisecond" | "milliseconds" => seconds(1e-3),
        "s" | "sec" | "secs" | "second" | "seconds" => seconds(1.0),
        "min" | "minute" | "minutes" => seconds(60.0),
        "h" | "hour" | "hours" => seconds(3600.0),
        "day" | "days" => seconds(86_400.0),
        "hz" => Some((1.0, "s", -1)),
        "b" | "byte" | "bytes" => bytes(1.0),
        "kb" => bytes(1e3),
        "mb" => bytes(1e6),
        "gb" => bytes(1e9),
        "tb" => bytes(1e12),
        "kib" => bytes(1024f64),
        "mib" => bytes(1024f64.powi(2)),
        "gib" => bytes(1024f64.powi(3)),
        "tib" => bytes(1024f64.powi(4)),
        "op" | "ops" => Some((1.0, "op", 1)),
        _ => None,
    }
}

impl Unit {
    pub fn one() -> Self {
        Self { scale: 1.0, powers: BTreeMap::new() }
    }

    /// Words joined by `*` and `/`, each with an optional `^POWER`. Every text is some unit.
    pub fn parse(text: &str) -> Self {
        let mut unit = Self::one();
        let mut sign = 1;
        for part in text.split_inclusive(['*', '/']) {
            let word = part.trim_end_matches(['*', '/']).trim();
            let powered = word.split_once('^').and_then(|(word, power)| Some((word, power.parse::<i8>().ok()?)));
            let (word, power) = powered.unwrap_or((word, 1));
            if !matches!(word, "" | "1") {
                let (scale, name, own) = convertible(word).unwrap_or((1.0, word, 1));
                unit = unit.times(&Self { scale, powers: [(name.into(), own)].into() }, sign * i32::from(power));
            }
            sign = if part.ends_with('/') { -1 } else { 1 };
        }
        unit
    }

    pub fn is_convertible(word: &str) -> bool {
        convertible(word).is_some()
    }

    /// This times `other` to the given power.
    pub fn times(mut self, other: &Self, power: i32) -> Self {
        self.scale *= other.scale.powi(power);
        for (name, own) in &other.powers {
            let sum = self.powers.entry(name.clone()).or_default();
            *sum = sum.saturating_add(own.saturating_mul(power));
        }
        self.powers.retain(|_, power| *power != 0);
        if self.is_plain() { Self::one() } else { self }
    }

    pub fn power_of(&self, dimension: &str) -> i32 {
        self.powers.get(dimension).copied().unwrap_or(0)
    }

    pub fn is_plain(&self) -> bool {
        self.powers.is_empty()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.powers == other.powers
    }

    /// In seconds and bytes. Dividing by a whole number keeps 13 ms at exactly 0.013 s.
    pub fn convert(&self, value: f64) -> f64 {
        let divisor = (1.0 / self.scale).round();
        if (divisor * self.scale - 1.0).abs() < 1e-14 { value / divisor } else { value * self.scale }
    }

    /// The name of the unit that `convert` gives; `None` for a plain number.
    pub fn label(&self) -> Option<String> {
        (!self.is_plain()).then(|| self.to_string())
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |sign: i32| {
            self.powers.iter().filter(move |(_, power)| power.signum() == sign).map(|(name, power)| {
                if power.unsigned_abs() == 1 { name.clone() } else { format!("{name}^{}", power.unsigned_abs()) }
            })
        };
        let above = words(1).collect::<Vec<_>>().join("*");
        f.write_str(if above.is_empty() { "1" } else { &above })?;
        words(-1).try_for_each(|word| write!(f, "/{word}"))
    }
}
