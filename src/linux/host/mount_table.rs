//! Reads `/proc/PID/mountinfo`.

use bstr::{BString, ByteSlice};

/// The backslash comes last, so that what it gives is not read again.
const ESCAPES: [(&str, &str); 4] = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];

pub struct Mount {
    /// The folder of the file system that is mounted.
    pub part: BString,
    pub place: BString,
    pub file_system: BString,
    /// The file system's own, with commas between them.
    pub options: BString,
}

pub fn parse(table: &[u8]) -> impl Iterator<Item = Mount> {
    table.lines().filter_map(|line| {
        // Only a plain space parts fields: a name may hold any other blank as it is.
        let mut fields = line.split_str(" ").skip(3).map(unescape);
        let (part, place) = (fields.next()?, fields.next()?);
        let mut source = fields.skip_while(|field| field != "-").skip(1);
        Some(Mount { part, place, file_system: source.next()?, options: source.nth(1)? })
    })
}

fn unescape(field: &[u8]) -> BString {
    ESCAPES.into_iter().fold(field.to_vec(), |field, (escape, letter)| field.replace(escape, letter)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_have_any_name() {
        let table = "1 0 0:1 / /a\\040b\\134040 rw shared:4 master:1 - tmpfs  rw,size=1k\n\
                     2 1 0:2 /part /c\u{a0}d\\011 ro - ext4 /dev/sda ro\n\
                     cut short\n";
        let found: Vec<_> = parse(table.as_bytes()).map(|it| [it.part, it.place, it.file_system, it.options]).collect();
        assert_eq!(found, [["/", "/a b\\040", "tmpfs", "rw,size=1k"], ["/part", "/c\u{a0}d\t", "ext4", "ro"]]);
    }
}
