"""Generated product reviews, in the form of Amazon's files. No person wrote them.

Many give an item code, whose pattern of letters and digits tells the category. No code occurs twice, so a model that
counts words or n-grams learns little from them, and a network learns the pattern. Some reviews mention another
category's products, and some name no product at all, so no model can score 100%.
"""

import json
import random
import string
from pathlib import Path

REVIEWS_PER_CATEGORY = 600
# For each category: its products, their parts, and what people do with them.
CATEGORIES = {
    "Books": (
        "novel, biography, paperback, thriller, memoir, trilogy, atlas, anthology",
        "plot, ending, first chapter, heroine, prose, translation, cover, index",
        "read it twice, lent it to my book club, skipped whole pages, looked up the author",
    ),
    "Clothing": (
        "jacket, sweater, raincoat, scarf, shirt, cardigan, dress, belt",
        "zipper, fabric, collar, stitching, lining, waist, colour, handle",
        "wore it to work, ordered a size up, washed it cold, had the sleeves shortened",
    ),
    "Electronics": (
        "charger, keyboard, router, speaker, webcam, monitor, tablet, headset",
        "battery, cable, firmware, screen, signal, volume, cover, switch",
        "plugged it in, paired it with my phone, updated the drivers, rebooted it twice",
    ),
    "Kitchen": (
        "skillet, blender, kettle, whisk, saucepan, toaster, grater, teapot",
        "lid, blade, coating, spout, handle, lining, switch, cable",
        "made soup with it, put it in the dishwasher, washed it by hand, cooked for six",
    ),
}
CODES = {"Books": "AA99AA", "Clothing": "99AA99", "Electronics": "AAA999", "Kitchen": "999AAA"}
OPINIONS = {
    1: ("awful", "useless", "a waste of money"),
    2: ("weak", "disappointing", "not worth the price"),
    3: ("fine", "acceptable", "about what I expected"),
    4: ("good", "solid", "better than I expected"),
    5: ("superb", "perfect", "the best I have had"),
}
ON_TOPIC = ("The {product} is {opinion}.", "I found the {part} {opinion}.", "I {use}.", "My {relative} {use}.")
ANY_TOPIC = (
    "It came {days} days late.",
    "Bought for my {relative}.",
    "Overall it is {opinion}.",
    "The box was dented.",
    "I have had it for {days} weeks.",
    "It was on sale for ${days}9.",
)
RELATIVES = ("sister", "father", "neighbour", "son", "aunt", "flatmate")


def review(category: str, rng: random.Random) -> dict[str, object]:
    stars = rng.choice(list(OPINIONS))

    def sentence() -> str:
        topic = category if rng.random() < 0.9 else rng.choice(list(CATEGORIES))
        product, part, use = (rng.choice(words.split(", ")) for words in CATEGORIES[topic])
        template = rng.choice(ON_TOPIC if rng.random() < 0.6 else ANY_TOPIC)
        opinion = rng.choice(OPINIONS[stars])
        relative = rng.choice(RELATIVES)
        days = rng.randint(2, 9)
        return template.format(product=product, part=part, use=use, opinion=opinion, relative=relative, days=days)

    sentences = [sentence() for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.85:
        code = (rng.choice(string.ascii_uppercase if kind == "A" else string.digits) for kind in CODES[category])
        sentences.insert(rng.randint(0, len(sentences)), f"Item {''.join(code)}.")
    text = " ".join(sentences)
    return {"summary": rng.choice(OPINIONS[stars]).capitalize(), "reviewText": text, "overall": float(stars)}


def write(folder: Path) -> Path:
    rng = random.Random(0)
    reviews = folder / "generated_reviews"
    reviews.mkdir()
    for category in CATEGORIES:
        lines = (json.dumps(review(category, rng)) + "\n" for _ in range(REVIEWS_PER_CATEGORY))
        (reviews / f"reviews_{category}_5.json").write_text("".join(lines), encoding="utf-8", newline="\n")
    return reviews
