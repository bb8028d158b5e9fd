"""Damages valid text. Whatever comes of it, a reader must succeed or give a clean error."""

import re

from hypothesis import strategies as st

NUMBERS = [
    *("0", "1", "2", "3", "-1", "31", "33", "64", "1025", "1.5", "1e999", "nan", "0x10", "٣"),
    *(str(2**power - step) for power in (31, 32, 63, 64) for step in (0, 1)),
    "9" * 5000,
]
_NOISE = [*"(){}[]<>\"',=:?%#@!^-+*. \t\r\n\\\0", "\ufeff", "é", "\udcff", "->", "//", "\\00"]
_TOKEN = re.compile(r"\d+|[A-Za-z_]+|\s+|.", re.DOTALL)


def mutants(originals, words=()):
    """One of `originals` after up to three edits. `words` are worth inserting."""
    # Left to Hypothesis, most edits would fall on the first few tokens.
    randoms = st.randoms(use_true_random=True)
    return randoms.map(lambda random: _mutant(random, originals, [*_NOISE, *words]))


def _mutant(random, originals, extras):
    text = random.choice(originals)
    for _ in range(random.choice([1, 1, 2, 3])):
        if random.random() < 0.3:
            pieces = _respaced(random, _TOKEN.findall(text))
        elif random.random() < 0.2:
            pieces = _shuffled(random, text.splitlines(keepends=True) or [""])
        elif random.random() < 0.2:
            pieces = _shuffled(random, _TOKEN.findall(text) or [""])
        else:
            pieces = _substituted(random, _TOKEN.findall(text) or [""], extras)
        text = "".join(pieces)
    return text


def _respaced(random, tokens):
    """Changes only what another editor might, which a strict format such as a manifest survives."""
    spaces = random.choice([{" ": "\t"}, {" ": "  "}, {"\n": "\r\n"}, {"\n": " \n"}])
    return [
        token.translate(str.maketrans(spaces)) if random.random() < 0.5 else token
        for token in tokens
    ]


def _shuffled(random, pieces):
    """Drops, repeats or moves a few pieces, or cuts the rest off."""
    start, place = (random.randrange(len(pieces)) for _ in range(2))
    end = start + random.choice([1, 1, 2, 5])
    rest = pieces[:start] + pieces[end:]
    moved = rest[:place] + pieces[start:end] + rest[place:]
    return random.choice([rest, pieces[:end] + pieces[start:], moved, moved, pieces[:start]])


def _substituted(random, tokens, extras):
    """Mostly like for like, which gets past a parser to the checks behind it."""
    kind, others = random.choice(
        [
            (str.isdigit, NUMBERS),
            (str.isdigit, list(filter(str.isdigit, tokens))),
            (str.isalpha, list(filter(str.isalpha, [*tokens, *extras]))),
            (bool, extras),
        ]
    )
    places = [at for at, token in enumerate(tokens) if kind(token)]
    if not places:
        return [*tokens, random.choice(extras)]
    at, new = random.choice(places), random.choice(others)
    if random.random() < 0.3:  # Everywhere, so that a name or a type still agrees with itself.
        return [new if token == tokens[at] else token for token in tokens]
    return [*tokens[:at], new, *tokens[at + 1 :]]


def encoded(text):
    return text.encode(errors="surrogateescape")
