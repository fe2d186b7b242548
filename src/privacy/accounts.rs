//! Cuts the machine's account databases down to the user's own entry.

use bstr::{BString, ByteSlice};

use super::mentions::{Mentions, Names};
use super::vault::Secret;
use super::{Host, Secrets};
use crate::error::Result;
use crate::model::{Entry, Node, Run, World, path};

/// The label under which outputs lose other people's lines.
const LABEL: &str = "/etc/passwd";
const PASSWD: &[u8] = b"/etc/passwd";
const GROUP: &[u8] = b"/etc/group";
const FIRST_PERSON: u32 = 1000;
/// In a sandbox, what belongs to anyone else belongs to this one.
const NOBODY: u32 = 65534;
/// Caches and sockets of SSSD, nscd, nslcd, winbind and systemd. A lookup through them is answered from /etc/passwd
/// in a replay.
const SERVICES: [&str; 12] = [
    "/var/lib/sss",
    "/var/cache/nscd",
    "/var/db/nscd",
    "/var/run/nscd",
    "/run/nscd",
    "/var/run/nslcd",
    "/run/nslcd",
    "/var/run/samba/winbindd",
    "/run/samba/winbindd",
    "/run/systemd/userdb",
    "/run/userdb",
    "/var/lib/extrausers",
];
const COPIES: &str = "/etc/passwd- /etc/group- /etc/subuid /etc/subgid /etc/aliases /etc/netgroup /etc/passwd.cache \
    /etc/group.cache /var/lib/misc/passwd.db /var/lib/misc/group.db /var/db/passwd.db /var/db/group.db /run/utmp \
    /var/run/utmp /var/log/wtmp /var/log/btmp /var/log/lastlog";

/// Whether it answers for the machine's accounts, so that a bundle needs no more of it than the user's own entry.
pub fn is_account_service(file: &[u8]) -> bool {
    SERVICES.iter().any(|service| path::is_within(file, service))
}

pub fn is_table(file: &[u8]) -> bool {
    file == PASSWD || file == GROUP
}

/// Whether it is a further list of accounts or logins. A bundle holds it empty.
pub fn is_copy(file: &[u8]) -> bool {
    [&b"/var/"[..], b"/run/", b"/etc/"].iter().any(|top| file.starts_with(top))
        && (is_account_service(file) || COPIES.split(' ').any(|copy| file == copy.as_bytes()))
}

/// One line of /etc/passwd or /etc/group.
struct Account<'a> {
    name: &'a [u8],
    id: u32,
    line: &'a [u8],
}

impl Account<'_> {
    fn is_person(&self) -> bool {
        self.id >= FIRST_PERSON && self.id != NOBODY
    }
}

fn accounts(table: &[u8]) -> impl Iterator<Item = Account<'_>> {
    table.lines().filter_map(|line| {
        let mut fields = line.split_str(":");
        Some(Account { name: fields.next()?, id: fields.nth(1)?.to_str().ok()?.parse().ok()?, line })
    })
}

/// The name and the comment of the user's own entry, and the name of the user's group.
pub fn own_names(world: &World, read: impl Fn(&Entry) -> Option<Vec<u8>>) -> [Option<BString>; 3] {
    let field = |file: &[u8], id: u32, index: usize| {
        let table = read(world.files.get(file.as_bstr())?)?;
        Some(accounts(&table).find(|account| account.id == id)?.line.split_str(":").nth(index)?.into())
    };
    let (uid, gid) = (world.process.uid, world.process.gid);
    [field(PASSWD, uid, 0), field(PASSWD, uid, 4), field(GROUP, gid, 0)]
}

/// The two tables as the run found them, where they are still to be cut.
pub struct Tables(Vec<(&'static [u8], u32, Vec<u8>)>);

impl Secrets {
    /// Adds the user's own entries where a service gave them.
    pub(super) fn read_accounts(&self, world: &World, mentions: Mentions) -> Result<Tables> {
        let has_asked_service = world
            .files
            .iter()
            .any(|(file, entry)| matches!(entry.node, Node::File(_) | Node::Socket) && is_account_service(file));
        let mut tables = Vec::new();
        for (file, database, id) in [(PASSWD, "passwd", world.process.uid), (GROUP, "group", world.process.gid)] {
            let entry = world.files.get(file.as_bstr());
            let content = entry.and_then(Entry::held_content);
            let is_needed = content.is_some() || has_asked_service && self.host.is_some();
            if !is_needed || self.stays_as_it_is(file, content) {
                continue;
            }
            let mut table = content.map(|blob| mentions.staging.read(blob)).transpose()?.unwrap_or_default();
            if !accounts(&table).any(|account| account.id == id)
                && let Some(own) = self.host.as_deref().and_then(|host: &dyn Host| host.account(database, id))
            {
                table = [&table[..], b"\n", &own].concat();
            }
            tables.push((file, id, table));
        }
        Ok(Tables(tables))
    }

    /// Of the system's accounts, root and nobody stay, and those that the run names. A person stays only if the
    /// command names them.
    pub(super) fn cut_accounts(
        &self,
        tables: &Tables,
        world: &mut World,
        runs: &[Run],
        mentions: Mentions,
    ) -> Result<()> {
        let all = || tables.0.iter().flat_map(|(_, _, table)| accounts(table));
        let user = all().find(|account| account.id == world.process.uid).map(|account| account.name);
        let files = tables.0.iter().map(|(file, ..)| BString::from(*file));
        let of_system: Names = all().filter(|it| !it.is_person()).map(|it| it.name.into()).chain(files).collect();
        let mut named = mentions.in_own_files(&of_system, world)?;
        named.extend(mentions.in_command(&all().map(|it| it.name.into()).chain(of_system.clone()).collect(), world)?);
        let printed = mentions.in_outputs(&of_system, runs)?;
        for (file, id, table) in &tables.0 {
            let is_kept = |it: &Account| {
                [*id, 0, NOBODY].contains(&it.id)
                    || named.contains(it.name.as_bstr())
                    || printed.contains(it.name.as_bstr())
            };
            let line = |account: Account| match account.line.rsplit_once_str(":").filter(|_| *file == GROUP) {
                Some((start, members)) => {
                    let own = members.split_str(",").find(|member| Some(*member) == user);
                    [start, b":", own.unwrap_or_default(), b"\n"].concat()
                }
                None => [account.line, b"\n"].concat(),
            };
            let cut: Vec<u8> = accounts(table).filter(is_kept).flat_map(line).collect();
            let old = world.files.get(file.as_bstr()).filter(|entry| entry.exists()).cloned();
            let mut entry = old.unwrap_or_else(|| Entry::new(Node::Absent, 0o644, 0));
            // The run took the table for data, so a replay that differs proves nothing.
            entry.masked |= cut != *table && (named.contains(file.as_bstr()) || self.state().shown.contains(LABEL));
            entry.node = Node::File(mentions.staging.put_bytes(&cut)?);
            world.put(file, entry);
        }
        Ok(())
    }
}

impl Tables {
    /// What to mask in outputs: the lines of other people.
    pub fn of_others(&self, world: &World) -> Vec<Secret> {
        let is_asked_for = |name: &[u8]| world.process.args.iter().any(|arg| arg.fields().any(|word| word == name));
        let others =
            self.0.iter().flat_map(|(_, id, table)| accounts(table).filter(|it| it.is_person() && it.id != *id));
        others.filter(|it| !is_asked_for(it.name)).map(|it| Secret::after(LABEL, b"", it.line)).collect()
    }
}
