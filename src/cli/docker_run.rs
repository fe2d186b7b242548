//! The `evarc record` that does what a `docker run` would.

/// The options of `docker run` that take no value. All others do.
const SWITCHES: [&str; 9] =
    ["--rm", "--interactive", "--tty", "--init", "--privileged", "--detach", "--read-only", "--quiet", "--publish-all"];

/// With placeholders where the client did something else.
pub fn as_record(client: &[String]) -> Vec<String> {
    let mut rest = client.iter().skip_while(|word| *word != "run").skip(1);
    let (mut variables, mut image) = (Vec::new(), None);
    while image.is_none()
        && let Some(word) = rest.next()
    {
        let is_switch =
            SWITCHES.contains(&word.as_str()) || word.trim_start_matches('-').chars().all(|it| "itdPq".contains(it));
        match word.as_str() {
            _ if !word.starts_with('-') => image = Some(word),
            // Only its name, since its value may be a secret.
            "-e" | "--env" => {
                variables.extend(rest.next().and_then(|it| it.split_once('=')).map(|it| format!("{}=VALUE", it.0)))
            }
            _ if is_switch || word.contains('=') || !word.starts_with("--") && word.len() > 2 => {}
            _ => drop(rest.next()),
        }
    }
    let name = format!("docker://{}", image.map_or("IMAGE", String::as_str));
    let command = Vec::from_iter(rest.cloned().chain(image.is_none().then(|| "CMD".into())));
    let start = ["evarc", "record", "--image", &name]
        .map(String::from)
        .into_iter()
        .chain((!command.is_empty()).then(|| "--".into()));
    (!variables.is_empty()).then(|| "env".into()).into_iter().chain(variables).chain(start).chain(command).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_and_its_command_are_found_among_the_options() {
        let turned = |line: &str| as_record(&Vec::from_iter(line.split(' ').map(String::from))).join(" ");
        assert_eq!(
            turned("docker run --rm -it -v a:/w -w/w --gpus=all -e KEY=s3cret python:3 python -u x.py"),
            "env KEY=VALUE evarc record --image docker://python:3 -- python -u x.py"
        );
        assert_eq!(turned("docker container run tool"), "evarc record --image docker://tool");
        assert_eq!(turned("docker compose up"), "evarc record --image docker://IMAGE -- CMD");
    }
}
