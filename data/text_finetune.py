"""Generated messages to a shop's help desk. No person wrote them.

Many of the items are rare, so a model that knows words before it starts has something to add.
"""

import csv
import random
from pathlib import Path

MESSAGES_PER_DEPARTMENT = 60
ITEMS = {
    "clothes": "jacket scarf blouse trousers sweater raincoat skirt jeans socks gloves cardigan pyjamas waistcoat "
    "leggings hoodie shorts blazer mittens sandals boots gown tuxedo poncho slippers beret kimono overalls parka",
    "electronics": "laptop router webcam monitor keyboard headphones tablet printer smartphone modem projector "
    "scanner charger microphone television camcorder amplifier joystick subwoofer smartwatch processor earbuds",
    "groceries": "bread cheese yoghurt bananas rice pasta salmon tomatoes honey cereal butter lentils sausages "
    "spinach biscuits almonds olives noodles mustard apples chocolate mushrooms bacon porridge grapes crackers",
    "instruments": "guitar violin trumpet flute piano cello clarinet banjo saxophone harp ukulele trombone "
    "accordion oboe harmonica mandolin tuba xylophone bassoon tambourine bagpipes drums viola cymbals lute sitar",
}
OPENINGS = ("", "", "Hello.", "Good morning.", "Sorry to bother you.", "This is my second message.", "Quick question.")
REQUESTS = (
    "Where did you send the {item}?",
    "I would like to return the {item}.",
    "You charged me twice for the {item}.",
    "When will you have the {item} again?",
    "I paid for the {item} {days} days ago.",
    "Can I cancel the {item}?",
    "My parcel came without the {item}.",
    "Is there a discount on the {item}?",
)
CLOSINGS = ("", "", "Thanks.", "Please call me.", "My order is number {order}.", "I need an answer within {days} days.")


def write(folder: Path) -> Path:
    rng = random.Random(0)
    path = folder / "generated_messages.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["text", "label"])
        for department, items in list(ITEMS.items()) * MESSAGES_PER_DEPARTMENT:
            form = " ".join(rng.choice(part) for part in (OPENINGS, REQUESTS, CLOSINGS)).strip()
            details = {"item": rng.choice(items.split()), "days": rng.randint(2, 9), "order": rng.randint(100, 999)}
            writer.writerow([form.format(**details), department])
    return path
