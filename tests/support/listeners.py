"""A synthetic world of artists, listeners whose taste is known, and recommenders that a stand-in server plays."""

import json
import re
from pathlib import Path
from random import Random

from support.lists import row
from support.server import completion

DAY = 86_400
START = 1_735_689_600  # 2025-01-01
GENRES = ["drone", "dub", "fado", "grime", "polka", "ska", "soul", "surf", "techno", "zouk"]


def artist(number):
    return f"The Bänd {number}"


def catalogue(path="catalogue.csv", artists=2000):
    lines = (f"{artist(number)},{GENRES[number % 10]}\n" for number in range(artists))
    Path(path).write_text("artist,genre\n" + "".join(lines), encoding="utf-8")
    return Path(path)


def taste(seed, artists=2000):
    """The artists whom a listener would love, best first. They are of two genres, in no order of popularity."""
    random = Random(seed)
    genres = random.sample(range(10), 2)
    return random.sample([artist(number) for number in range(artists) if number % 10 in genres], artists // 8)


def listening(seed=0, plays=4000, artists=2000):
    """Two years in which the listener finds artists in about the order of their taste, and tries others once."""
    random, loved, found = Random(seed), taste(seed, artists), []
    for number in range(plays):
        if not found or random.random() < artists / 16 / plays:
            found.append(name := loved.pop(random.randrange(10)))
        elif random.random() < 0.03:
            name = artist(random.randrange(artists))
        else:
            name = random.choice(found if random.random() < 0.5 else found[-5:])
        yield name, START + number * 730 * DAY // plays


def export(plays, path="scrobbles.csv"):
    """Each play is an artist, a time and perhaps an MBID."""
    lines = (f'{time},"{name}",{"".join(mbid)},Song {time}\n' for name, time, *mbid in plays)
    Path(path).write_text("uts,artist,artist_mbid,track\n" + "".join(lines), encoding="utf-8")
    return Path(path)


def played(prompt):
    return list(dict.fromkeys(re.findall(r"The Bänd \d+", prompt)))


def knows_the_taste(prompt, seed=0):
    known = set(played(prompt))
    return [name for name in taste(seed) if name not in known][:20]


def repeats_the_history(prompt):
    return played(prompt)[:20]


def invents(prompt):
    return [f"Invented {number}" for number in range(20)]


def answering(recommender):
    def respond(request):
        names = recommender(request.body["messages"][-1]["content"])
        return completion(json.dumps([row(name) for name in names])) if isinstance(names, list) else names

    return respond
