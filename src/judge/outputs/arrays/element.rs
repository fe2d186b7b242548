//! The types of number that an array can hold.

use std::fmt;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// Of 1, 2, 4 or 8 bytes.
    Integer {
        size: u8,
        signed: bool,
    },
    F16,
    BF16,
    F32,
    F64,
}

impl Scalar {
    pub fn integer(size: usize, signed: bool) -> Option<Self> {
        matches!(size, 1 | 2 | 4 | 8).then_some(Self::Integer { size: size as u8, signed })
    }

    /// The IEEE 754 type of this size.
    pub fn float(size: usize) -> Option<Self> {
        [Self::F16, Self::F32, Self::F64].into_iter().find(|float| float.size() == size)
    }

    pub fn size(self) -> usize {
        match self {
            Self::Integer { size, .. } => size.into(),
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn little_endian(self) -> Element {
        Element { scalar: self, big_endian: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element {
    pub scalar: Scalar,
    pub big_endian: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Integer(i128),
    /// Of 32 bits or fewer, and so printed with fewer digits.
    Single(f32),
    Double(f64),
}

impl Element {
    pub fn size(self) -> usize {
        self.scalar.size()
    }

    /// `bytes` has the element's size.
    pub fn read(self, bytes: &[u8]) -> Value {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) };
        match self.scalar {
            Scalar::Integer { signed: false, .. } => Value::Integer(bits.into()),
            Scalar::Integer { size, .. } => {
                let unused = 64 - 8 * u32::from(size);
                Value::Integer(((bits << unused) as i64 >> unused).into())
            }
            Scalar::F16 => Value::Single(f16::from_bits(bits as u16).to_f32()),
            Scalar::BF16 => Value::Single(bf16::from_bits(bits as u16).to_f32()),
            Scalar::F32 => Value::Single(f32::from_bits(bits as u32)),
            Scalar::F64 => Value::Double(f64::from_bits(bits)),
        }
    }

    pub fn values(self, bytes: &[u8]) -> impl Iterator<Item = Value> {
        bytes.chunks_exact(self.size()).map(move |bytes| self.read(bytes))
    }
}

impl Value {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    /// Zero for two NaNs, and infinite between a NaN and a number.
    pub fn distance(self, other: Self) -> f64 {
        let (a, b) = (self.to_f64(), other.to_f64());
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.abs_diff(b) as f64,
            _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            _ if a.is_nan() || b.is_nan() => f64::INFINITY,
            _ => (a - b).abs(),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = match self.scalar {
            Scalar::Integer { signed: true, .. } => "int",
            Scalar::Integer { signed: false, .. } => "uint",
            Scalar::BF16 => "bfloat",
            Scalar::F16 | Scalar::F32 | Scalar::F64 => "float",
        };
        write!(f, "{}{family}{}", if self.big_endian { "big-endian " } else { "" }, 8 * self.size())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}
