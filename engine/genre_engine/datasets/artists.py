"""Which artists a credit names, however it is spelled: "Davis, Miles", "Miles Davis Quintet", "Miles Davis & Guest"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from genre_engine.datasets.tracks import Track

_FEATURED = re.compile(r"[\s(\[]+(feat|ft|featuring)\b\W*\w.*", re.IGNORECASE)
_CHANNEL = re.compile(r"(?<=\S)(?: - Topic| ?VEVO)$")  # what YouTube adds to an artist's name
_BRACKETED = re.compile(r"(?<=\w)\W*[(\[][^()\[\]]*[)\]]$")
_BETWEEN = re.compile(r"[/&+|×]| (?:and|with|w/|x|vs\.?|versus|meets|presents|pres\.|und|et|y) ", re.IGNORECASE)
_ENSEMBLE = re.compile(
    r"(?<=\w)(?:['’]s)?(?:[ ,]+(?:new |big |jazz )?(?:duo|trio|quartett?|quintett?|sextett?|septet|octet|nonet|band|"
    r"orchestra|ensemble|group|combo|project|experience|all[ -]?stars))+$",
    re.IGNORECASE,
)
# Words that many artists put after their own name.
_COMPANY = re.compile(
    r"(special )?guests?( \w+)?|(his|her|their) .*|friends?|others?|co|company|sons|band|orchestra|choir|chorus|inc|jr"
)
_NOBODY = re.compile(
    r"various( ?(artist|composer|performer)( ?s)?)?|v ?a|(artist )?unknown( ?(artist|author|composer)s?)?|"
    r"(no )?artist|n ?a|none|null|nan|anon(ymous)?|"
    r"compilation|soundtrack|ost|verschiedene( interpreten| kunstler)?|unbekannt(er (interpret|kunstler))?|"
    r"(artistes )?divers|artiste inconnu|multi interpretes|varios( artistas)?|artista desconocido|artisti vari|"
    r"diverse (artiesten|interpreten)|onbekende artiest|artistes varies|varios interpretes|interprete desconocido|"
    r"разные исполнители|群星|"
)


def _folded(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))


def _words(name: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", _folded(name).replace("&", " and ")))
    return words.removeprefix("the ").removesuffix(" the")


@lru_cache(maxsize=65_536)
def artist_key(name: str) -> str:
    """The same for each spelling of one name. Empty for "Various Artists" and the like."""
    name = _FEATURED.sub("", _CHANNEL.sub("", name.strip()))
    if _NOBODY.fullmatch(words := _words(name)):
        return "" if words else _folded(name).strip(" -–—?._[]()<>")  # a name may be all signs, as "!!!" is
    return _words(_ENSEMBLE.sub("", _BRACKETED.sub("", name))).replace(" ", "")


class _Credit(NamedTuple):
    """Names by their keys. A single word may be an artist or part of a band's name, so it needs support."""

    entries: dict[str, str]  # what semicolons separate, each as a whole
    members: dict[str, str]  # the first name of each entry, and every full name in it
    partners: dict[str, str]  # single words after "&", which count where they are a member of some credit
    fragments: dict[str, str]  # single words beside a comma, which count where they are a whole entry


@lru_cache(maxsize=65_536)
def _parsed(text: str) -> _Credit:
    credit = _Credit({}, {}, {}, {})
    for entry in (_FEATURED.sub("", one.strip()) for one in text.split(";") if artist_key(one)):
        credit.entries[artist_key(entry)] = entry
        for position, part in enumerate(_BETWEEN.split(_BRACKETED.sub("", entry))):
            names = [name.strip() for name in _ENSEMBLE.sub("", part.strip()).split(",") if name.strip()]
            if len(names) == 2:  # perhaps a surname and a first name
                credit.members[artist_key(f"{names[1]} {names[0]}")] = part.strip()
            is_inverted = len(names) == 2 and " " not in names[1] and part == entry
            for name in names:
                is_first, words = position == 0 and name == names[0] and not is_inverted, _words(name)
                if is_first or not _COMPANY.fullmatch(words):
                    weak = credit.fragments if "," in entry else credit.partners
                    (credit.members if is_first or " " in words else weak)[artist_key(name)] = name
    return credit


def artists_in(credits: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each credit, the artists that it names, by their keys. Guests after "feat." do not count."""
    parsed = {text: _parsed(text) for text in set(credits)}
    entries = {key for credit in parsed.values() for key in credit.entries}
    members = entries.union(*(credit.members for credit in parsed.values()))
    found = {}
    for text, credit in parsed.items():
        supported = {key: name for key, name in credit.partners.items() if key in members}
        supported |= {key: name for key, name in credit.fragments.items() if key in entries}
        found[text] = {key: name for key, name in (credit.entries | supported | credit.members).items() if key}
    return found


def crossing_artists(tracks: Sequence[Track]) -> list[str]:
    """The artists who have tracks in more than one split."""
    credits = {(track.artist, track.split) for track in tracks if track.split}
    artists = artists_in(text for text, _ in credits)
    sides = Counter(key for key, _ in {(key, split) for text, split in credits for key in artists[text]})
    names = {
        key: name
        for text in sorted(artists, key=lambda text: (-len(text), text))
        for key, name in artists[text].items()
    }
    return sorted({names[key] for key, count in sides.items() if count > 1})
