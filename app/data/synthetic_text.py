"""Titles, descriptions, tags and attributes for a synthetic platform. A project's niche decides its theme."""

from typing import Any

import numpy as np

from app.data.synthetic import CATEGORIES
from app.numerics.arrays import Rows

# What the campaigns of each category make.
PRODUCTS = {
    "Games": ("board game", "card game", "puzzle box", "dice set"),
    "Music": ("album", "songbook", "synthesiser", "concert tour"),
    "Film": ("short film", "documentary", "animation", "web series"),
    "Design": ("desk lamp", "backpack", "wall clock", "notebook"),
    "Technology": ("robot kit", "weather station", "keyboard", "e-reader"),
    "Publishing": ("novel", "atlas", "picture book", "anthology"),
    "Food": ("bakery", "hot sauce", "cookbook", "tea room"),
    "Art": ("mural", "print series", "sculpture", "sketchbook"),
    "Comics": ("graphic novel", "comic strip", "zine", "manga"),
    "Fashion": ("raincoat", "scarf", "boots", "knitwear"),
    "Photography": ("photo book", "pinhole camera", "exhibition", "calendar"),
    "Theatre": ("musical", "puppet show", "comedy", "stage play"),
    "Crafts": ("pottery studio", "loom", "candle kit", "quilt"),
    "Journalism": ("podcast", "magazine", "field report", "newsletter"),
    "Dance": ("ballet", "dance film", "tango night", "dance school"),
}
_MOODS = ("Amber", "Quiet", "Little", "Midnight", "Paper", "Wandering", "Copper", "Velvet", "Sunny", "Wild")
_NOUNS = "Fox", "Harbour", "Comet", "Orchard", "Lantern", "Otter", "Meadow", "Tide", "Heron", "Summit", "Fern"
_THEMES = {
    "space": "rockets, planets, astronauts, telescopes, galaxies, satellites",
    "the sea": "whales, lighthouses, sailors, reefs, shipwrecks, islands",
    "fantasy": "dragons, wizards, castles, quests, spells, goblins",
    "gardens": "seeds, bees, greenhouses, roses, herbs, allotments",
    "history": "empires, archives, ruins, manuscripts, sieges, dynasties",
    "cycling": "bicycles, workshops, climbs, couriers, tandems, velodromes",
    "mystery": "detectives, clues, alibis, suspects, ciphers, heists",
    "wildlife": "wolves, owls, wetlands, rangers, migrations, badgers",
    "city life": "trams, rooftops, markets, neighbours, cafes, skylines",
    "mountains": "glaciers, climbers, huts, avalanches, ridges, trails",
    "folklore": "legends, witches, ballads, spirits, rituals, giants",
    "science": "microscopes, fossils, atoms, inventors, experiments, crystals",
    "childhood": "playgrounds, lullabies, kites, treehouses, toys, grandparents",
    "travel": "railways, maps, deserts, postcards, borders, caravans",
    "the future": "androids, hackers, megacities, drones, colonies, holograms",
    "climate": "turbines, forests, floods, repairs, rivers, volunteers",
    "horror": "ghosts, crypts, vampires, nightmares, curses, seances",
}
_STORIES = {  # by language
    "en": "Our {product} is about {theme}, full of {0}, {1} and {2}.",
    "fr": "Un projet en français ({product}) sur le thème « {theme} » : {0}, {1} et {2}.",
    "de": "Ein Projekt auf Deutsch ({product}) zum Thema „{theme}“: {0}, {1} und {2}.",
}
_LANGUAGE_SHARES = 0.86, 0.07, 0.07
_APPEALS = (
    "Your pledge pays for the first run.",
    "We have worked on it for two years, and it is nearly ready.",
    "Every backer is named in the credits.",
    "It is our first campaign.",
    "Early backers get a signed edition.",
)
_REGIONS = ["EU"], ["US"], ["EU", "UK"], ["EU", "UK", "US"]
ADULT_SHARE = 0.04


def project_texts(niches: Rows, seed: int) -> dict[str, list[Any]]:
    """By field. They have random numbers of their own, so they leave a seed's pledges as they are."""
    random, count = np.random.default_rng([seed, 1]), len(niches)
    categories, themes = (
        list(PRODUCTS.values()),
        [(name, words.split(", ")) for name, words in _THEMES.items()],
    )
    draws = (
        random.choice(list(_STORIES), count, p=_LANGUAGE_SHARES),
        random.random((count, len(themes[0][1]))).argsort(axis=1),
        random.integers(len(_APPEALS), size=count),
        random.integers(len(_REGIONS), size=count),
        random.random(count) < ADULT_SHARE,
    )
    columns: dict[str, list[Any]] = {"title": [], "description": [], "tags": [], "attributes": []}
    for row, drawn in enumerate(zip(*(column.tolist() for column in (niches, *draws)), strict=True)):
        niche, language, order, appeal, region, adult = drawn
        products, (theme, words) = categories[niche % CATEGORIES], themes[niche % len(themes)]
        product, subjects = products[row // 3 % len(products)], [words[at] for at in order]
        story = _STORIES[language].format(*subjects, product=product, theme=theme)
        name = f"{_MOODS[row % len(_MOODS)]} {_NOUNS[row % len(_NOUNS)]}"
        columns["title"].append(f"{name} {product} (sample {row + 1})")
        columns["description"].append(f"{story} {_APPEALS[appeal]}" if language == "en" else story)
        columns["tags"].append([theme, subjects[0]])
        columns["attributes"].append({"adult": adult, "language": language, "ships_to": _REGIONS[region]})
    return columns
