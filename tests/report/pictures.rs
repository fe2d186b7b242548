use serde_json::json;

use crate::browser::{PHONE, open};
use crate::lab::Lab;

const WIDTH: u32 = 900;

fn picture(shade: u8) -> Vec<u8> {
    let mut file = Vec::new();
    let pixels = [shade; WIDTH as usize];
    png::Encoder::new(&mut file, WIDTH, 1).write_header().unwrap().write_image_data(&pixels).unwrap();
    file
}

#[test]
fn a_picture_that_differs_is_shown_as_recorded_as_replayed_and_as_their_difference() {
    let lab = Lab::new().with_file("dark", picture(10)).with_file("light", picture(200)).with_env("SHADE", "dark");
    crate::step(&lab, "plot", "cat light > same.png; cat dark > plot.png; cat $SHADE > plot.png");
    lab.replay(&["--env", "SHADE=light", "--no-explain"]).is("diverged");
    let seen = open(&lab, "plot", PHONE, &[]);
    seen.says("replay", &["900 of 900 pixels moved"]);
    let captions = ["Recorded", "Replayed", "Pixels that differ, in red"];
    assert_eq!(seen.0["pictures"], json!(captions.map(|caption| (format!("plot.png: {caption}"), WIDTH))));
}
