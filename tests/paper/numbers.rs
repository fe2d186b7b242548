use crate::lab::{Lab, tool};
use crate::{Writing, assert_holds};

const HOSTILE: &str = r#"
name = "a\\input{/etc/passwd}%$#&\u001b[31m"
problem = "\\immediate\\write18{touch hacked} <b>é字α</b> ^^5cend ~ `x` | #panic() \u001b]0;title\u0007"
requirements.trials = 1
instances."50% & #1".n = 3
subjects."[x]_\\bye{".run = "echo {n} # \\stop } $HOME"
quantities."größe_字" = { match = '(\d+)', unit = "$}%" }
values."top_1, in % {of} #2" = '"größe_字"("[x]_\bye{", "50% & #1") * 0 + 42'
"#;

#[test]
fn numbers_are_rounded_and_work_in_text_maths_titles_and_captions() {
    let lab = Lab::new().with_sizes();
    let body = r"\tableofcontents\listoftables
        \section{Ratio \evarc{byte_ratio} at \evarc{size(bytes, long)}}
        \MakeUppercase{upper \evarc{byte\_ratio}} \uppercase{\evarc{noisy}.} A \evarc{noisy} in \evarcinterval{noisy}, B $\evarc{noisy}\pm\evarcmargin{noisy}$,
        C \evarc{size(lines,short)}, D $x=\evarc{size(bytes,
        short)}$, E \evarc{more_bytes}, F \evarcnumber{loss}, G \evarcpercent{byte_ratio}, H \evarc{loss} $\evarc{loss}$,
        I \evarclow{noisy} \evarchigh{noisy}.
        \begin{table}[h]\caption{Ratio \evarc{byte_ratio}}\evarctable{size}\end{table}

        \evarctable{} \evarcappendix{} \evarcid{}";
    lab.write_paper(r"\usepackage{hyperref}\pagestyle{headings}\input{numbers}", body);
    lab.typeset();
    let text = lab.typeset();
    assert_holds(
        &text,
        &["UPPER 4.75 0.489.", "A 0.489 in [0.485, 0.493]", "B 0.489 ± 0.004", "E holds", "F -4.75e-9", "G 475%"],
    );
    assert_holds(
        &text,
        &["I 0.485 0.493.", "Table 1: Ratio 4.75", "instance bytes lines", "Count things", "3 rounds of 4 cells"],
    );
    let packed = text.replace(' ', "");
    assert_holds(&packed, &["C1B,Dx=4B", "long15B3B", "3.420±0.025", "H−4.75×10−9", &lab.id_of("sizes")]);
    assert_eq!(packed.matches("Ratio4.75at15B").count(), 2, "in the title and in the contents: {text}");
    assert!(!lab.read("numbers.tex").contains(lab.beside("").to_str().unwrap()));
}

#[test]
fn a_macro_in_a_name_stands_for_its_text() {
    let lab = Lab::new().with_sizes();
    let body = r"\section{A \evarc{\noisy}} B \evarc{size(\tool, long)}.";
    lab.write_paper(r"\usepackage{hyperref}\input{numbers}\def\noisy{byte\_ratio}\def\tool{bytes}", body);
    assert_holds(&lab.typeset().replace(' ', ""), &["A4.75", "B15B."]);
    lab.sh("evarc check paper.tex");
}

#[test]
fn an_unknown_name_or_form_stops_latex() {
    let lab = Lab::new().with_sizes();
    for (body, message) in [
        (r"\section{\evarc{gone_now}}", "`gone_now' is not the name"),
        (r"\evarcinterval{more_bytes}", "has no such form"),
    ] {
        lab.write_paper(r"\input{numbers}", body);
        let done = lab.try_typeset();
        assert!(done.code() == 1 && done.stdout.contains(message), "{done:?}");
    }
}

#[test]
fn a_slip_in_the_name_of_the_output_costs_no_file() {
    let lab = Lab::new().with_sizes().with_file("paper.typ", "= Results\nThey are good.\n").with_file("new.md", "\n");
    lab.write_paper("", "Text");
    lab.typeset();
    for file in ["paper.tex", "paper.typ", "sizes.evarc"] {
        lab.evarc(&["latex", "sizes", "-o", file]).refused(2, "would be lost");
        lab.evarc(&["attach", "sizes", "paper.pdf", "-o", file]).refused(2, "would be lost");
    }
    lab.sh("for file in new.md new.md new.typ new.typ numbers.tex; do evarc latex sizes -o $file || exit; done");
}

#[test]
fn several_bundles_serve_one_paper_and_a_clash_is_an_error() {
    let lab = Lab::new();
    for (name, number, flags) in [("one", 1, ""), ("two", 2, ""), ("three", 3, "--prefix third")] {
        lab.sh(&format!(r"evarc record --name {name} --metric 'score=(\d)' --metric '{name}=(\d)' -- echo {number}"));
        lab.sh(&format!("evarc latex {name} -o {name}.tex {flags}"));
    }
    let inputs = r"\input{one}\input{two}\input{three}\input{one}";
    lab.write_paper(
        inputs,
        r"\evarc{one} \evarc{two} \evarc{one:score} \evarc{two:score} \evarc{third:score} \evarcshortid{two}",
    );
    assert_holds(&lab.typeset(), &[&format!("1 2 1 2 3 {}", &lab.id_of("two")[..8])]);
    lab.sh("evarc check paper.tex");

    lab.write_paper(inputs, r"\evarc{score}");
    assert_holds(&lab.try_typeset().stdout, &["has several meanings"]);
    assert_eq!(lab.json(&["check", "paper.tex"])["findings"][0]["rule"], "ambiguous");
}

#[test]
fn with_conda_names_that_hold_latex_or_escapes_stay_text() {
    let lab = Lab::new().with_file("evarc.toml", HOSTILE);
    lab.sh("evarc record");
    for file in ["numbers.tex", "numbers.md", "numbers.typ"] {
        let done = lab.evarc(&["latex", "latest", "-o", file]).succeeded();
        assert!(!(done.stdout + &lab.read(file)).contains(['\x1b', '\x07']), "{file}");
    }
    let body = r"\section{Got \evarc{top_1, in \% \{of\} \#2}} and \evarc{größe_字([x]_bye\{, 50\% \& \#1)}

        \evarctable{}\evarcappendix{}";
    lab.write_paper(r"\input{numbers}", body);
    let text = lab.typeset().replace(' ', "");
    assert_holds(
        &text,
        &["Got42", "and3$}%", r"\input{/etc/passwd}%$#&", r"\immediate\write18{touchhacked}<b>", "[U+5B57]α"],
    );
    assert_holds(&text, &["50%&#1", r"echo{n}#\stop}$HOME", r"\u{1b}]0;title"]);
    lab.sh("evarc check paper.tex");

    assert_holds(
        &lab.read("numbers.md"),
        &[r"| top_1, in % \{of\} \#2 | 42", r"&lt;b&gt;é字α&lt;/b&gt; \^\^5cend \~ \`x\` \|"],
    );
    lab.write(
        "paper.typ",
        "#import \"numbers.typ\": *\nGot #evarc(\"top_1, in % {of} #2\")\n#evarc-table()\n#evarc-appendix\n",
    );
    lab.sh(&format!("{} compile --ignore-system-fonts paper.typ", tool("conda/bin/typst").display()));
    assert_holds(&lab.text_of("paper.pdf"), &["Got 42", r"\immediate\write18{touch hacked}", "#panic()"]);
}

#[test]
fn with_conda_typst_takes_the_numbers_and_stops_at_an_unknown_name() {
    let lab = Lab::new().with_sizes();
    lab.sh("evarc latex sizes -o numbers.typ");
    let compile = |body: &str| {
        lab.write("paper.typ", format!("#import \"numbers.typ\": *\n{body}\n"));
        lab.try_sh(&format!("{} compile --ignore-system-fonts paper.typ", tool("conda/bin/typst").display()))
    };
    compile("= Ratio #evarc(\"byte_ratio\")\nIn #evarc-interval(\"noisy\") by #evarc-short-id\n#evarc-table(\"size\")")
        .succeeded();
    let id = lab.id_of("sizes");
    assert_holds(
        &lab.text_of("paper.pdf"),
        &["Ratio 4.75", "In [0.485, 0.493]", &id[..8], "instance bytes lines", "long 15"],
    );
    compile("#evarc(\"gone\")").refused(1, "there is no number named `gone`");
}

#[test]
fn a_baseline_level_may_be_named_and_a_wide_table_stays_on_the_page() {
    let spec = "requirements.trials = 1\nfactors.n = [11, 22]\nquantities.said.match = '(\\d+)'\n\
                subjects.a-subject-whose-name-takes-up-half-of-a-line.run = 'echo {n}'\nsubjects.b.run = 'echo {n}0'";
    let lab = Lab::new().with_file("evarc.toml", spec);
    lab.sh("evarc record && evarc latex latest -o numbers.tex");
    for preamble in [r"\input{numbers}", r"\input{numbers}\usepackage{graphicx}"] {
        lab.write_paper(preamble, "\\evarc{said(b, n=11)} \\evarc{said(b, n=22)}.\n\n\\noindent\\evarctable{}");
        assert_holds(&lab.typeset(), &["110 220."]);
        assert!(!lab.read("paper.log").contains("Overfull"), "{}", lab.read("paper.log"));
    }
    lab.sh("evarc check paper.tex");
}

#[test]
fn tables_show_deviations_with_fixed_decimals_and_the_winner_in_bold() {
    let lab =
        Lab::new().with_file("runs.csv", "model,data,acc\na,x,0.90\na,x,0.94\nb,x,0.7\nb,x,0.7\na,y,0.5\nb,y,0.6\n");
    let style = "--std --decimals 3 --bold-best";
    lab.sh(&format!("evarc import runs.csv; for end in tex md typ; do evarc latex runs -o numbers.$end {style}; done"));
    assert_holds(
        &lab.read("numbers.md"),
        &["| a | x | **0.920 ± 0.028** |", "| b | x | 0.700 ± 0.000 |", "| b | y | **0.600** |"],
    );
    assert_holds(&lab.read("numbers.typ"), &[r#"strong("0.920 ± 0.028")"#]);
    lab.write_paper(r"\input{numbers}", r"\evarctable{acc}");
    assert_holds(&lab.typeset().replace(' ', ""), &["x0.920±0.0280.700±0.000"]);
    assert_holds(&lab.sh("pdffonts paper.pdf; evarc check paper.tex").stdout, &["CMBX10"]);
}
