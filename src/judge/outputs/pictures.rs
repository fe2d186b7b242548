//! PNG pictures as pixels: how two differ, and a picture of that.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, Encoder, Limits, Transformations};

use super::findings::{Change, Findings};
use super::sides::Sides;

/// Holds a picture of 11,000 by 11,000 pixels with four channels of 8 bits.
const MAX_DECODED: usize = 512 << 20;
/// No deflate stream unpacks to more than this many times its size, and a pixel of one bit becomes four bytes.
const MAX_GROWTH: usize = 1032 * 32;
/// One step of an 8-bit channel, on the 16-bit scale that all pixels are compared on.
const LEVEL: u16 = 257;
/// Rounding may move one pixel in this many, by one level.
const PIXELS_PER_ROUNDED: u64 = 1000;
const MOVED: [u8; 3] = [220, 0, 40];

/// Red, green, blue and opacity.
type Pixel = [u16; 4];

pub struct Picture {
    width: u32,
    height: u32,
    channels: usize,
    is_16_bit: bool,
    samples: Vec<u8>,
}

impl Picture {
    /// `None` for a PNG that is damaged, animated or too large.
    pub fn decode(file: &[u8]) -> Option<Self> {
        let mut decoder = Decoder::new_with_limits(Cursor::new(file), Limits { bytes: MAX_DECODED });
        decoder.set_transformations(Transformations::EXPAND);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let mut reader = decoder.read_info().ok().filter(|reader| !reader.info().is_animated())?;
        let limit = MAX_DECODED.min(file.len().saturating_mul(MAX_GROWTH));
        let mut samples = vec![0; reader.output_buffer_size().filter(|size| *size <= limit)?];
        let frame = reader.next_frame(&mut samples).ok()?;
        let (channels, is_16_bit) = (frame.color_type.samples(), frame.bit_depth == BitDepth::Sixteen);
        Some(Self { width: frame.width, height: frame.height, channels, is_16_bit, samples })
    }

    pub fn size(&self) -> (u32, u32) {
        (self.width, self.height)
    }

    fn pixels(&self) -> impl Iterator<Item = Pixel> {
        self.samples.chunks_exact(self.channels << usize::from(self.is_16_bit)).map(|bytes| {
            let sample = |channel: usize| {
                let [high, low] = if self.is_16_bit { [2 * channel, 2 * channel + 1] } else { [channel; 2] };
                u16::from_be_bytes([bytes[high], bytes[low]])
            };
            let opacity = if self.channels.is_multiple_of(2) { sample(self.channels - 1) } else { u16::MAX };
            let [red, green, blue] = if self.channels < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
            [red, green, blue, opacity]
        })
    }

    /// A PNG that shows this picture in pale grey, and in red each pixel that `other` has otherwise.
    /// `None` if their sizes differ, or if no pixel does.
    pub fn difference(&self, other: &Self) -> Option<Vec<u8>> {
        if self.size() != other.size() || self.pixels().eq(other.pixels()) {
            return None;
        }
        let colours = self.pixels().zip(other.pixels()).map(|(a, b)| if a == b { pale(a) } else { MOVED });
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(ColorType::Rgb);
        let mut writer = encoder.write_header().ok()?;
        writer.write_image_data(&colours.flatten().collect::<Vec<_>>()).ok()?;
        writer.finish().ok()?;
        Some(file)
    }

    fn change_to(&self, other: &Self, place: &str) -> Option<Moved> {
        if self.size() != other.size() {
            let [from, to] = [self, other].map(|picture| format!("{} by {}", picture.width, picture.height));
            return Some(Moved { change: Change::new(place, "size in pixels", from, to), is_rounding: false });
        }
        if self.channels == other.channels && self.samples == other.samples {
            return None;
        }
        let mut moved = 0_u64;
        let mut largest: Option<(u16, usize, Pixel, Pixel)> = None;
        for (index, (a, b)) in self.pixels().zip(other.pixels()).enumerate().filter(|(_, (a, b))| a != b) {
            moved += 1;
            let distance = a.iter().zip(b).map(|(a, b)| a.abs_diff(b)).fold(0, u16::max);
            if largest.is_none_or(|(so_far, ..)| distance > so_far) {
                largest = Some((distance, index, a, b));
            }
        }
        let (distance, index, from, to) = largest?;
        let (x, y) = (index % self.width as usize, index / self.width as usize);
        let (all, levels) = (u64::from(self.width) * u64::from(self.height), distance.div_ceil(LEVEL));
        let label = format!("{moved} of {all} pixels moved, by up to {levels} of 255; at ({x}, {y}):");
        let is_16_bit = self.is_16_bit || other.is_16_bit;
        // The last bit of a coordinate can shade the edge of a plot's line. In a grey or a 16-bit picture, one level
        // may be another label or measurement.
        let is_plot = self.channels >= 3 && !is_16_bit;
        let is_rounding = is_plot && levels == 1 && moved <= all / PIXELS_PER_ROUNDED;
        Some(Moved { change: Change::new(place, label, colour(from, is_16_bit), colour(to, is_16_bit)), is_rounding })
    }
}

struct Moved {
    change: Change,
    is_rounding: bool,
}

pub(super) fn compare(mut pictures: Sides<Picture>, place: &str, findings: &mut Findings) {
    let moved = pictures.recorded().and_then(|recorded| recorded.change_to(pictures.first(), place));
    if let Some(Moved { change, is_rounding: true }) = moved {
        findings.close.get_or_insert(change);
    }
    pictures.align(findings, |a, b| a.change_to(b, place).filter(|moved| !moved.is_rounding).map(|moved| moved.change));
}

/// On white, at a quarter of its contrast.
fn pale([red, green, blue, opacity]: Pixel) -> [u8; 3] {
    let darkness = 255 - [red, green, blue].map(|channel| u32::from(channel / LEVEL)).iter().sum::<u32>() / 3;
    [255 - (darkness * u32::from(opacity / LEVEL) / 255 / 4) as u8; 3]
}

/// Such as `#1f77b4`.
fn colour(pixel: Pixel, is_16_bit: bool) -> String {
    let channels = &pixel[..if pixel[3] == u16::MAX { 3 } else { 4 }];
    let digits = channels.iter().map(|channel| hex::encode(&channel.to_be_bytes()[..=usize::from(is_16_bit)]));
    format!("#{}", digits.collect::<String>())
}
