//! The text of a paper's pages, as far as its fonts give it away.

use super::Pdf;

const LONGEST_PAGE: usize = 8 << 20;
const MOST_PAGES: usize = 500;

impl Pdf {
    /// Without spaces and hyphens, which TeX puts wherever it breaks a word.
    pub fn printed_text(&self) -> String {
        let pages = self.document.get_pages().into_keys().take(MOST_PAGES);
        let pieces = pages.flat_map(|page| self.document.extract_text_chunks_with_limit(&[page], LONGEST_PAGE));
        let mut text = String::new();
        for piece in pieces.flatten() {
            text.extend(piece.chars().filter(|letter| !letter.is_whitespace() && *letter != '-'));
        }
        text
    }
}
