//! Seeded damage to valid texts, for the tests of parsers.

/// Characters that mean something to one grammar or another, and some that none expects.
const ALPHABET: &str = " \t\n\r\0=!,()<>\\/~*&[]{}:-.\"'#|09ahmsé\u{feff}😀";

/// `count` texts, each a sample with a few pieces added, removed, replaced or repeated.
pub(crate) fn mutants(samples: &[&str], count: u64) -> impl Iterator<Item = String> {
    let alphabet: Vec<char> = ALPHABET.chars().collect();
    (0..count).map(move |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = samples[rng.usize(..samples.len())].chars().collect();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..=text.len());
            let end = text.len().min(start + rng.usize(..4));
            let piece = match rng.u8(..4) {
                0 => Vec::new(),
                1 => text[start..end].repeat(rng.usize(2..20)),
                _ => vec![alphabet[rng.usize(..alphabet.len())]],
            };
            text.splice(start..end, piece);
        }
        text.into_iter().collect()
    })
}
