//! Shell completions and the manual page, both made from the arguments' own help.

use clap::CommandFactory;
use clap_mangen::Man;

use super::{Arguments, Context, Status};
use crate::error::Result;

/// Print the completion script for a shell
#[derive(clap::Args)]
pub struct CompletionArgs {
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionArgs, context: &Context) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Arguments::command(), "evarc", &mut script);
    print(script, context)
}

/// One page for all commands.
pub fn man(context: &Context) -> Result<Status> {
    let mut page = Vec::new();
    let whole = Man::new(Arguments::command());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    for command in Arguments::command().get_subcommands() {
        let name = format!("evarc {}", command.get_name());
        let part = Man::new(command.clone().bin_name(&name).disable_help_flag(true));
        let mut text = Vec::new();
        part.render_synopsis_section(&mut text)?;
        part.render_description_section(&mut text)?;
        part.render_options_section(&mut text)?;
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line });
        page.extend(
            format!(".SH \"{}\"\n{}\n", name.to_uppercase(), lines.collect::<Vec<_>>().join("\n")).into_bytes(),
        );
    }
    whole.render_extra_section(&mut page)?;
    print(page, context)
}

fn print(text: Vec<u8>, context: &Context) -> Result<Status> {
    if context.out.json {
        context.out.show(&String::from_utf8_lossy(&text), |_| {})?;
    } else {
        context.out.copy(&mut text.as_slice())?;
    }
    Ok(Status::Yes)
}
