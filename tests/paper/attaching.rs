use std::fs;
use std::io::Write;

use lopdf::{Object, Stream, dictionary};

use crate::lab::{Lab, needs};
use crate::{Writing, assert_holds};

/// Two pages with links, in object streams, and the bundles `first` and `second`.
fn lab() -> Lab {
    needs("qpdf", "qpdf");
    let lab = Lab::new();
    let body = r"\section{One}\label{one}\href{https://example.org/x}{link}\newpage\section{Two} See \ref{one}.";
    lab.write_paper(r"\usepackage{hyperref}", body);
    lab.typeset();
    lab.small_bundle("first", "1");
    lab.small_bundle("second", "2");
    lab
}

fn listed(lab: &Lab, pdf: &str) -> Vec<String> {
    let list = lab.sh(&format!("qpdf --check {pdf} >&2 && pdfdetach -list {pdf}")).stdout;
    list.lines().skip(1).map(|line| line.split_once(": ").unwrap().1.into()).collect()
}

fn bytes(lab: &Lab, name: &str) -> Vec<u8> {
    fs::read(lab.path(name)).unwrap()
}

fn has_bundle(lab: &Lab, pdf: &str, bundle: &str) -> bool {
    memchr::memmem::find(&bytes(lab, pdf), &bytes(lab, bundle)[..200]).is_some()
}

#[test]
fn pages_links_and_earlier_attachments_stay_as_they_were() {
    let lab = lab();
    // So many that qpdf gives the name tree /Kids.
    lab.sh("for n in $(seq 10 79); do echo $n > $n.txt; all=\"$all --add-attachment $n.txt --\"; done; qpdf paper.pdf $all many.pdf");
    lab.sh("qpdf --object-streams=disable many.pdf plain.pdf && qpdf --linearize many.pdf linear.pdf");
    assert!(lab.sh("qpdf --qdf --object-streams=disable many.pdf - | grep -a -A3 /Limits").stdout.contains(".txt"));
    let looks = |pdf: &str| {
        lab.sh(&format!("pdfinfo -url {pdf}; pdfinfo -dests {pdf}; pdftoppm -r 30 {pdf} | sha256sum")).stdout
    };
    for pdf in ["many.pdf", "plain.pdf", "linear.pdf"] {
        lab.sh(&format!("evarc attach first {pdf} -o out.pdf"));
        let names = listed(&lab, "out.pdf");
        assert_eq!((names.len(), names[70].as_str()), (71, "first.evarc"), "{pdf}");
        assert_eq!(looks("out.pdf"), looks(pdf));
        lab.sh("rm -rf got; mkdir got; pdfdetach -saveall -o got out.pdf; cmp got/first.evarc first.evarc && cmp got/42.txt 42.txt");
    }
    assert_holds(&looks("out.pdf"), &["https://example.org/x", "section.2"]);
}

#[test]
fn attaching_again_leaves_no_trace_and_several_bundles_are_told_apart() {
    let lab = lab();
    let [first, second] = ["first", "second"].map(|name| lab.id_of(name));
    lab.evarc(&["replay", "paper.pdf"]).refused(2, "the PDF has no bundle attached");
    lab.sh("evarc attach first paper.pdf -o paper.pdf");
    assert!(has_bundle(&lab, "paper.pdf", "first.evarc"));
    lab.sh("evarc attach second.evarc paper.pdf -o paper.pdf");
    assert_eq!(listed(&lab, "paper.pdf"), ["second.evarc"]);
    lab.sh("qpdf --qdf --preserve-unreferenced paper.pdf open.pdf");
    assert!(!has_bundle(&lab, "open.pdf", "first.evarc") && !lab.read("open.pdf").contains(&first));
    assert!(!lab.read("open.pdf").contains("first.evarc") && lab.read("open.pdf").contains(&second));

    lab.sh("evarc attach first paper.pdf -o both.pdf --add");
    lab.evarc(&["show", "both.pdf"]).refused(2, r#"2 bundles attached: "first", "second""#);
    lab.evarc(&["lineage", "both.pdf"]).refused(2, "2 bundles attached");
    lab.evarc(&["show", "both.pdf#third"]).refused(2, "no bundle named");
    assert_eq!([lab.id_of("both.pdf#first"), lab.id_of("both.pdf#second.evarc")], [first, second]);
}

#[test]
fn every_command_takes_a_pdf_whoever_attached_the_bundle() {
    let lab = lab();
    let id = lab.id_of("first");
    lab.sh("qpdf paper.pdf --add-attachment first.evarc -- other.pdf && evarc attach first paper.pdf -o paper.pdf");
    lab.forget_the_store();
    assert_eq!(lab.id_of("other.pdf"), id);
    lab.sh("evarc verify paper.pdf && evarc diff paper.pdf first.evarc && evarc checkout paper.pdf ../tmp/out");
    lab.sh("evarc export paper.pdf -o again.evarc && cmp again.evarc first.evarc && evarc import paper.pdf");
    assert_eq!(lab.id_of("first"), id);

    let mut changed = bytes(&lab, "paper.pdf");
    let start = memchr::memmem::find(&changed, &bytes(&lab, "first.evarc")[..200]).unwrap();
    changed[start + 50_000] ^= 1;
    lab.write("changed.pdf", changed);
    assert_eq!(lab.evarc(&["verify", "changed.pdf"]).code(), 1);
}

#[test]
fn an_encrypted_or_damaged_pdf_is_refused_and_left_as_it_was() {
    let lab = lab();
    lab.sh(
        "qpdf --encrypt user owner 256 -- paper.pdf locked.pdf && qpdf --encrypt '' owner 256 -- paper.pdf guarded.pdf",
    );
    lab.sh("head -c -300 paper.pdf > cut.pdf && qpdf --object-streams=disable paper.pdf plain.pdf && : > empty.pdf");
    lab.sh("LC_ALL=C sed 's,/Type /Font,/Type ]Font,' plain.pdf > object.pdf && (head -c 900 plain.pdf; tail -c +1500 plain.pdf) > gap.pdf");
    let mut page = bytes(&lab, "paper.pdf");
    let start = memchr::memmem::find(&page, b"stream\n").unwrap();
    page[start + 30..start + 50].fill(0);
    lab.write("page.pdf", page);
    let damaged = ["cut.pdf", "object.pdf", "gap.pdf", "page.pdf"].map(|pdf| (pdf, "the PDF is damaged"));
    let others = [
        ("locked.pdf", "is encrypted"),
        ("guarded.pdf", "is encrypted"),
        ("empty.pdf", "not a PDF"),
        ("paper.tex", "not a PDF"),
    ];
    for (pdf, cause) in damaged.into_iter().chain(others) {
        let before = bytes(&lab, pdf);
        lab.evarc(&["attach", "first", pdf, "-o", pdf]).refused(2, cause);
        lab.evarc(&["attach", "first", pdf, "-o", "out.pdf"]).refused(2, cause);
        assert!(bytes(&lab, pdf) == before && !lab.path("out.pdf").exists(), "{pdf}");
    }
    lab.evarc(&["replay", "locked.pdf"]).refused(2, "is encrypted");
    lab.evarc(&["replay", "cut.pdf"]).refused(2, "is damaged");
}

#[test]
fn a_pdf_that_swells_is_refused() {
    let lab = Lab::new();
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&vec![b' '; 20 << 20]).unwrap();
    let packed = packer.finish().unwrap();
    for (kind, cause) in [("EmbeddedFile", "cannot be unpacked"), ("ObjStX", "unpacks to far more")] {
        let mut document = lopdf::Document::with_version("1.4");
        let header = dictionary! { "Type" => kind, "Filter" => "FlateDecode", "N" => 0, "First" => 0 };
        let stream = document.add_object(Stream::new(header, packed.clone()));
        let file = dictionary! { "F" => Object::string_literal("x.evarc"), "EF" => dictionary! { "F" => stream } };
        let catalog = document.add_object(dictionary! { "Type" => "Catalog", "AF" => vec![file.into()] });
        document.trailer.set("Root", catalog);
        let mut saved = Vec::new();
        document.save_to(&mut saved).unwrap();
        // The library would not write an object stream that it did not make.
        lab.write("bomb.pdf", bstr::ByteSlice::replace(&saved[..], "ObjStX", "ObjStm"));
        lab.evarc(&["show", "bomb.pdf"]).refused(2, cause);
    }
}

#[test]
fn a_slip_in_the_output_costs_neither_the_paper_nor_a_bundle() {
    let lab = lab();
    let before = lab.sh("sha256sum paper.* first.evarc").stdout;
    for command in ["report first", "export first --format prov", "export first --format ro-crate"] {
        lab.try_sh(&format!("evarc {command} -o first.evarc")).refused(2, "first.evarc is a bundle, and would be lost");
    }
    for command in ["report first", "export first", "sign first --key none"] {
        for paper in ["paper.pdf", "paper.tex"] {
            lab.try_sh(&format!("evarc {command} -o {paper}")).refused(2, "is a paper, and would be lost");
        }
    }
    lab.try_sh("evarc record -o paper.pdf -- true").refused(125, "`evarc attach` adds a bundle");
    assert_eq!(lab.sh("sha256sum paper.* first.evarc").stdout, before);
}

#[test]
fn attaching_warns_of_what_identifies_the_author() {
    let lab = lab().with_env("USER", "quillon");
    lab.record("echo $USER");
    let said = lab.sh("evarc attach latest paper.pdf -o paper.pdf").stdout;
    assert_holds(&said, &["identifies its author", "user quillon"]);
}

#[test]
fn a_paper_that_prints_another_bundles_id_is_objected_to() {
    for macro_of_id in [r"bundle \evarcid{}", r"bundle \evarcshortid{}", r"\evarcappendix{}"] {
        let lab = Lab::new();
        let (old, _) = (lab.small_bundle("old", "0.99"), lab.small_bundle("new", "0.71"));
        lab.sh("evarc latex old -o numbers.tex");
        lab.write_paper(r"\input{numbers}", &format!("The record is the {macro_of_id}, as said."));
        lab.typeset();
        lab.evarc(&["attach", "new", "paper.pdf", "-o", "wrong.pdf"]).refused(2, &old[..8]);
        lab.sh("evarc attach new paper.pdf -o wrong.pdf --force; evarc attach old paper.pdf -o both.pdf");
        lab.sh("evarc attach new both.pdf -o both.pdf --add");
        lab.forget_the_store();
        let verified = lab.evarc(&["verify", "wrong.pdf"]);
        assert!(verified.code() == 1 && verified.stdout.contains(&old[..8]), "{macro_of_id}: {verified:?}");
        lab.replay_of("wrong.pdf", &[]).notes(&old[..8]);
        lab.sh("evarc verify both.pdf#new");
    }
}

#[test]
fn the_digest_of_a_data_set_is_no_bundles_id() {
    let lab = Lab::new();
    lab.small_bundle("own", "1");
    lab.write_paper("", &format!("The bundle is attached. The data has the SHA-256 {}.", "9c".repeat(32)));
    lab.typeset();
    lab.sh("evarc attach own paper.pdf -o paper.pdf && evarc verify paper.pdf");
}

#[test]
fn an_attachment_has_the_date_that_an_associated_file_needs() {
    let said = lab().sh("evarc attach first paper.pdf -o out.pdf; qpdf --list-attachments --verbose out.pdf").stdout;
    assert!(said.contains("modification date: D:2"), "{said}");
}
