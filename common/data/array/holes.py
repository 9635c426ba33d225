"""Pixels that hold no measurement, and the noise of those that do."""

import numpy as np

FILL_CODES = (-(2**31), -32768, -32767, *(sign * (10**digits - 1) for sign in (-1, 1) for digits in range(2, 8)))


def median(values: np.ndarray) -> float:
    """Exactly np.median, for values without NaN. It is quicker, since only those near a sample's median are sorted."""
    values = values.ravel()
    sample = np.sort(values[:: len(values) // 1000 | 1])  # an odd step seldom stays in a few columns
    low = sample[len(sample) * 45 // 100]
    high = sample[len(sample) * 55 // 100]
    near = values[(low <= values) & (values <= high)]
    below = np.count_nonzero(values < low)
    first = (len(values) - 1) // 2 - below
    last = len(values) // 2 - below
    if first < 0 or last >= len(near):  # the sample was misleading
        return np.median(values)
    return np.sort(near)[first : last + 1].mean()


def noise_of(deviations: np.ndarray) -> float:
    """A standard deviation that sources hardly affect. `deviations` are from the background, and not all 0."""
    # Pixels exactly at the background are holes, or clipped or masked, and would pass for an absence of noise.
    sizes = np.abs(deviations[deviations != 0])
    return max(1.4826 * median(sizes), 1e-5 * sizes.max())  # a simulation may have none


def fill_holes(band: np.ndarray) -> tuple[float, int]:
    """Set a band's holes to its median, in place, and give that median and their number."""
    holes = holes_in(band)
    band[holes] = sky = 0 if holes.all() else median(band[~holes])
    return sky, int(holes.sum())


def holes_in(band: np.ndarray) -> np.ndarray:
    """Where there is no measurement: NaN, infinity, or a fill value."""
    band = band.astype(np.float64, copy=False)
    holes = ~np.isfinite(band)
    coded = np.isin(band, FILL_CODES)
    ordinary = ~holes & ~coded
    if not ordinary.any():
        return holes
    # The extremes go first, since 1e20 would make every code look near the sky.
    for value in dict.fromkeys([band[ordinary].max(), band[ordinary].min(), 0.0, *np.unique(band[coded])]):
        pixels = band == value
        if pixels.any() and _is_fill(value, pixels, band[ordinary & ~holes & ~pixels]):
            holes |= pixels
    return holes


def _is_fill(value: float, pixels: np.ndarray, others: np.ndarray) -> bool:
    """Whether `value`, found at `pixels`, is too far from the band's other values to be sky or source."""
    if not len(others) or others.min() == others.max():
        return False
    is_code = value == 0 or value in FILL_CODES
    gaps = np.abs(others - value)
    # Medians are slow, so the usual cases end early. Seen from a fill, the sky is about as far as the nearest pixel.
    if not is_code and np.count_nonzero(gaps <= 2 * gaps.min()) < len(others) / 2:
        return False
    sky = median(others)
    count = np.count_nonzero(pixels)
    distance = abs(value - sky)
    if is_code and value < sky and np.count_nonzero(gaps < distance / 2) >= count / 2:
        return False  # a dark feature has a slope that leads down to it, and a hole at most a few blended pixels
    if value > sky and distance <= others.max() - sky:
        return False

    noise = noise_of(others - sky)
    depth = sky - others.min()
    height = others.max() - sky
    rim = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    surrounds_others = count > len(others) and rim.mean() >= 7 / 8
    others_are_source_on_sky = depth > 2 * noise and height > 5 * noise
    if 0 <= value < sky and surrounds_others and not others_are_source_on_sky:
        return False  # the background of a masked or clipped source

    if is_code and value < sky:
        return distance > 6 * noise
    # How far real pixels go in this direction. A saturated core has wings, so it is not far beyond them.
    reach = max(noise, depth if value < sky else height)
    if is_code:
        return distance > 10 * reach
    if count > 1:
        return distance > (10 if value < sky else 100) * reach
    return distance > 1e6 * reach
