//! Opens a report in headless Chromium. A page around it does the measuring, since the report allows no script.

use std::process::Command;

use serde_json::Value;

use crate::lab::{Lab, finish, is_root, needs};

const PROBE: &str = r#"<!DOCTYPE html><iframe src="report.html" width="WIDTH" height="800" style="border: 0"></iframe><pre></pre>
<script>
onload = () => {
    const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
    const firstScreen = all("h1, .verdict, td").filter(it => it.getBoundingClientRect().bottom < 800).map(it => it.innerText);
    all("details").forEach(it => it.open = true);
    const style = frames[0].getComputedStyle(page.body);
    const lane = it => ({
        panel: it.closest("figure").firstChild.textContent, label: it.firstChild.textContent, figure: it.children[1].textContent,
        dots: [...it.querySelectorAll("circle")].map(dot => dot.cx.baseVal.value),
    });
    document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        background: style.backgroundColor, ink: style.color, firstScreen: firstScreen.join("\n"), title: page.title,
        sections: Object.fromEntries(all("header, section").map(it => [it.id || "header", it.innerText.replace(/\s+/g, " ")])),
        order: all("section").map(it => it.id), lanes: all(".lane").map(lane),
        foreign: all("script, img, link, iframe, object, [src], [style], [href]:not([href^='#'])")
            .filter(it => !it.matches("figure > img[src^='data:image/png;base64,']")).map(it => it.outerHTML),
        pictures: all("img").map(it => [it.alt, it.naturalWidth]),
        broken: all("a").map(it => it.hash).filter(hash => !page.getElementById(hash.slice(1))),
    }));
};
</script>"#;

pub const PHONE: u32 = 360;
pub const DESKTOP: u32 = 1200;
pub const DARK: &str = "--blink-settings=preferredColorScheme=0";

pub struct Seen(pub Value);

fn chromium(lab: &Lab, flags: &[&str], page: &str) -> String {
    needs("chromium", "chromium");
    let profile = tempfile::tempdir_in(lab.beside("tmp")).unwrap();
    let mut command = Command::new("chromium");
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", profile.path());
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    command.arg(format!("--user-data-dir={}", profile.path().display())).args(is_root().then_some("--no-sandbox"));
    finish(command.args(flags).arg(format!("file://{}", lab.path(page).display()))).succeeded().stdout
}

/// Writes the report, and checks what holds of every one: it is styled, fits the width, and names nothing outside it.
pub fn open(lab: &Lab, bundle: &str, width: u32, flags: &[&str]) -> Seen {
    lab.evarc(&["report", bundle, "-o", "report.html"]).succeeded();
    lab.write("probe.html", PROBE.replace("WIDTH", &width.to_string()));
    let dom = chromium(lab, &[&["--allow-file-access-from-files", "--dump-dom"], flags].concat(), "probe.html");
    let encoded = dom.split_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>")).expect(&dom).0;
    let seen: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8_lossy()).expect(&dom);
    assert_eq!(seen["overflow"], 0, "the page scrolls sideways at {width} px");
    assert_ne!(seen["background"], "rgba(0, 0, 0, 0)", "the page's own policy refused its style");
    assert_eq!([&seen["foreign"], &seen["broken"]], [&serde_json::json!([]); 2]);
    Seen(seen)
}

/// The text of the last report, printed to PDF.
pub fn print(lab: &Lab) -> String {
    needs("pdftotext", "poppler-utils");
    chromium(lab, &[&format!("--print-to-pdf={}", lab.path("report.pdf").display())], "report.html");
    finish(Command::new("pdftotext").arg(lab.path("report.pdf")).arg("-")).succeeded().stdout
}

impl Seen {
    #[track_caller]
    pub fn says(&self, section: &str, texts: &[&str]) -> &Self {
        let found = self.0["sections"][section].as_str().unwrap_or_else(|| panic!("no {section}: {:#}", self.0));
        texts.iter().for_each(|text| assert!(found.contains(text), "no {text:?} in {section}: {found}"));
        self
    }

    /// The lane's figure, and how far from the left each of its dots is drawn.
    #[track_caller]
    pub fn lane(&self, panel: &str, label: &str) -> (&str, Vec<f64>) {
        let is_meant = |it: &&Value| it["panel"].as_str().unwrap().starts_with(panel) && it["label"] == label;
        let lane = self.0["lanes"].as_array().unwrap().iter().find(is_meant);
        let lane = lane.unwrap_or_else(|| panic!("no lane {label} in {panel}: {}", self.0["lanes"]));
        (lane["figure"].as_str().unwrap(), serde_json::from_value(lane["dots"].clone()).unwrap())
    }
}
