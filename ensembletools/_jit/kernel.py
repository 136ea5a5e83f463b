"""Loops over pairs of inputs for the infinite-width kernel.

A correlation c is held as its *gap*: 1 - |c|, with the sign bit of c. Unlike c, the gap keeps its
relative accuracy for inputs that are nearly equal or nearly opposite. Arrays of gaps are packed in
the order of ``np.tril_indices(m, -1)``. A gap of -0.0 means c = -1, so loops that read gaps are
never compiled as `summing_kernel`, which ignores the sign of zero.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from .elementary import at_most, gaussian, normal_tail
from .instructions import polynomial
from .options import inline, kernel, summing_kernel

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

STEP, GATE, RAMP = 0, 1, 2


def _economised(taylor: Array, end: float, terms: int) -> Array:
    """A shorter polynomial that matches a Taylor series on [0, end], highest power first."""
    chebyshev = Polynomial(taylor).convert(domain=[0, end], kind=Chebyshev).truncate(terms)
    return chebyshev.convert(kind=Polynomial).coef[::-1].astype(np.float64)


# Polynomials, because a call to the C library's arcsine stops a loop from being vectorised.
_K = np.arange(50)
_TAYLOR = np.array([math.comb(2 * k, k) / (4**k * (2 * k + 1)) for k in range(_K.size)])
# arcsin(x) / x in powers of x², for |x| ≤ 1/2.
_ARCSINE = _economised(_TAYLOR, 0.25, 14)
# (sin θ - θ cos θ) / (π g^1.5) in powers of g = 1 - cos θ ≤ 1. It does not cancel at small θ.
_ARC = _economised(_TAYLOR * math.sqrt(2) / math.pi / 2.0**_K / (_K + 1.5), 1.0, 18)


@inline
def _gap(minus: float, plus: float) -> float:
    """The gap of a correlation c, from 1 - c and 1 + c."""
    return minus if minus <= plus else -plus


@inline
def _minus_plus(gap: float) -> tuple[float, float]:
    size = abs(gap)
    return (size, 2 - size) if math.copysign(1.0, gap) > 0 else (2 - size, size)


@summing_kernel
def _square(row: Array) -> float:
    total = 0.0
    for i in range(row.size):
        total += row[i] * row[i]
    return total


@kernel
def polar_rows(x: Array, c_w: float) -> tuple[Array, Array, Array]:
    """Each row's direction, its C_W |x|² / n, and its root mean square.

    Rows are first divided by their largest entry: squares cannot overflow, and parallel rows agree.
    """
    unit, signal, size = np.empty(x.shape), np.empty(len(x)), np.empty(len(x))
    for a in range(len(x)):
        top = 0.0
        for i in range(x.shape[1]):
            top = max(top, abs(x[a, i]))
        for i in range(x.shape[1]):
            unit[a, i] = x[a, i] / (top if top else 1.0)
        total = _square(unit[a])
        mean, inverse = total / x.shape[1], 1 / math.sqrt(max(total, 1.0))
        signal[a], size[a] = c_w * top * mean * top, top * math.sqrt(mean)
        for i in range(x.shape[1]):
            unit[a, i] *= inverse
    return unit, signal, size


@kernel
def ray_diagonal(gain: float, c: Array, signal: Array, variances: Array, squares: Array) -> None:
    """Every layer's K and ⟨σ²⟩ = gain K, from the rows C_W and C_b of `c`."""
    for a in range(signal.size):
        variances[0, a] = c[1, 0] + signal[a]
    for index in range(1, len(variances)):
        for a in range(signal.size):
            squares[index - 1, a] = gain * variances[index - 1, a]
            variances[index, a] = c[1, index] + c[0, index] * squares[index - 1, a]


@kernel
def all_within(values: Array, low: float, high: float) -> bool:
    outside = 0
    for value in values.flat:
        outside += not low <= value <= high
    return not outside


@kernel
def input_gaps(unit: Array, cosine: Array, gap: Array) -> None:
    """Gaps between unit vectors, from their differences where the dot product has cancelled."""
    pair = 0
    for a in range(unit.shape[0]):
        for b in range(a):
            size, sign = 1 - abs(cosine[a, b]), math.copysign(1.0, cosine[a, b])
            if size < 1e-3:
                size = 0.0
                for i in range(unit.shape[1]):
                    size += 0.5 * (unit[a, i] - sign * unit[b, i]) ** 2
            gap[pair] = math.copysign(size, sign)
            pair += 1


@kernel
def add_bias(gap: Array, c_b: float, c_w: float, square: Array) -> None:
    """Turn gaps of activations with mean squares `square` into the next layer's, in place."""
    # The square roots of the shares of each variance that come from the biases and the weights.
    bias, weight = np.empty(square.size), np.empty(square.size)
    for a in range(square.size):
        variance = c_b + c_w * square[a]
        bias[a], weight[a] = math.sqrt(c_b / variance), math.sqrt(c_w * square[a] / variance)
    for a in range(bias.size):
        row = gap[a * (a - 1) // 2 :]
        for b in range(a):
            minus, plus = _minus_plus(row[b])
            both, apart = weight[a] * weight[b], 0.5 * (weight[a] - weight[b]) ** 2
            row[b] = _gap(
                0.5 * (bias[a] - bias[b]) ** 2 + apart + both * minus,
                0.5 * (bias[a] + bias[b]) ** 2 + apart + both * plus,
            )


@kernel
def fill_kernel(gap: Array, variance: Array, position: Indices, out: Array) -> None:
    """Write out the covariance of the inputs, of which number a is distinct input `position[a]`."""
    root = np.sqrt(variance)
    for a in range(position.size):
        for b in range(position.size):
            i, j = max(position[a], position[b]), min(position[a], position[b])
            if i == j:
                out[a, b] = variance[i]
            else:
                pair = gap[i * (i - 1) // 2 + j]
                out[a, b] = math.copysign(1 - abs(pair), pair) * (root[i] * root[j]) + 0.0


@kernel
def two_ray_gaps(gap: Array, even_share: float) -> None:
    """The arc-cosine kernel, in place, for σ = p z + q |z| with `even_share` q² / (p² + q²)."""
    for pair in range(gap.size):
        size = abs(gap[pair])
        series = 0.0
        for n in range(_ARC.size):
            series = series * size + _ARC[n]
        even = size - 2 * size * math.sqrt(size) * series
        minus, plus = _minus_plus(gap[pair])
        gap[pair] = _gap(
            (1 - even_share) * minus + even_share * even,
            (1 - even_share) * plus + even_share * (2 - even),
        )


@kernel
def _blurred_products(
    shape: int, gaps: Array, signal: Array, noise_1: Array, noise_2: Array, terms: Array
) -> None:
    """2π ⟨f f⟩ for one pair of components each, in units of their deviations; see below."""
    for k in range(terms.size):
        size, both = abs(gaps[k]), signal[k]
        c, sine2 = math.copysign(1 - size, gaps[k]), size * (2 - size)
        blurred = noise_1[k] + noise_2[k]
        # The correlation r of the two blurred variables, and 1 - r² free of cancellation.
        r, rest = c * both, both * both * sine2 + blurred - noise_1[k] * noise_2[k]
        root = math.sqrt(rest)
        x = abs(r) if abs(r) <= 0.5 else root / math.sqrt(2 + 2 * abs(r))
        series = 0.0
        for n in range(_ARCSINE.size):
            series = series * (x * x) + _ARCSINE[n]
        angle = math.copysign(x * series if abs(r) <= 0.5 else math.pi / 2 - 2 * x * series, r)
        edge = both * both * (sine2 + c * c * blurred) / root if shape == GATE else root
        terms[k] = 4 * angle if shape == STEP else edge + r * (math.pi / 2 + angle)


@kernel
def mixture_products(
    shape: int,
    blurs: Array,
    weights: Array,
    variance: Array,
    first: Indices,
    second: Indices,
    gap: Array,
    product: Array,
) -> None:
    """⟨σσ⟩ for σ = Σ weight · f(z; t) over the blurs t, where each f has a closed form.

    With y = z + t e and a standard normal e, f is the average over e of sign(y) for STEP, of
    z·[y > 0] for GATE, and of max(y, 0) for RAMP.
    """
    count = blurs.size
    signal, noise, weight = np.empty((3, variance.size, count))
    for a in range(variance.size):
        for i in range(count):
            total = math.sqrt(variance[a] + blurs[i] ** 2)
            signal[a, i], noise[a, i] = math.sqrt(variance[a]) / total, (blurs[i] / total) ** 2
            weight[a, i] = weights[i] * (1.0 if shape == STEP else total)
    # Terms are queued, so that the costly part is one flat loop however many components there are.
    batch = max(1, 256 // count**2)
    queue = np.empty((6, batch * count**2))
    gaps, both, noise_1, noise_2 = queue[0], queue[1], queue[2], queue[3]
    scales, terms = queue[4], queue[5]
    for start in range(0, gap.size, batch):
        stop, k = min(start + batch, gap.size), 0
        for i in range(count):
            for j in range(count):
                for pair in range(start, stop):
                    a, b = first[pair], second[pair]
                    gaps[k], both[k] = gap[pair], signal[a, i] * signal[b, j]
                    noise_1[k], noise_2[k] = noise[a, i], noise[b, j]
                    scales[k] = weight[a, i] * weight[b, j] / (2 * math.pi)
                    k += 1
        _blurred_products(shape, gaps, both, noise_1, noise_2, terms[:k])
        for pair in range(start, stop):
            product[pair] = 0.0
            for i in range(count):  # Summing by rows rounds less than one long sum.
                row = 0.0
                for j in range(count):
                    place = (i * count + j) * (stop - start) + pair - start
                    row += scales[place] * terms[place]
                product[pair] += row


@kernel
def products_to_gaps(product: Array, norm: Array, first: Indices, second: Indices) -> None:
    """Divide each product by its inputs' norms, and turn that correlation into a gap, in place."""
    for pair in range(product.size):
        c = product[pair] / (norm[first[pair]] * norm[second[pair]])
        product[pair] = math.copysign(max(1 - abs(c), 0.0), c)


@summing_kernel
def hermite_coefficients(starts: Indices, u: Array, weighted: Array, coefficients: Array) -> None:
    """Sum `weighted` times each orthonormal Hermite polynomial, over each input's nodes."""
    root = np.sqrt(np.arange(coefficients.shape[1] + 1.0))
    up, down = 1 / root[1:], root[:-1] / root[1:]
    for a in range(coefficients.shape[0]):
        nodes = u[starts[a] : starts[a + 1]]
        current = weighted[starts[a] : starts[a + 1]].copy()
        previous = np.zeros_like(current)
        for n in range(0, coefficients.shape[1], 4):  # Four orders a pass, to stay in registers.
            ups = up[n], up[n + 1], up[n + 2], up[n + 3]
            downs = down[n], down[n + 1], down[n + 2], down[n + 3]
            sum_0 = sum_1 = sum_2 = sum_3 = 0.0
            for k in range(nodes.size):
                zero = current[k]
                one = ups[0] * nodes[k] * zero - downs[0] * previous[k]
                two = ups[1] * nodes[k] * one - downs[1] * zero
                three = ups[2] * nodes[k] * two - downs[2] * one
                current[k], previous[k] = ups[3] * nodes[k] * three - downs[3] * two, three
                sum_0, sum_1, sum_2, sum_3 = sum_0 + zero, sum_1 + one, sum_2 + two, sum_3 + three
            for i, total in enumerate((sum_0, sum_1, sum_2, sum_3)):
                # Symmetry makes many coefficients exactly 0, and chaos would amplify rounding.
                coefficients[a, n + i] = total if abs(total) > 1e-14 else 0.0


@kernel
def _close_gap(left: Array, right: Array, gap: float, sign: float) -> float:
    """1 - sign · Σ a_n b_n c^n as a sum of small terms, given that Σ a_n² = Σ b_n² = 1."""
    flip, size = math.copysign(1.0, gap), abs(gap)
    total = lost = 0.0
    for n in range(left.size):
        other = sign * right[n]
        total += 0.5 * (left[n] - other) ** 2 + left[n] * other * lost
        lost += size * (1 - lost)  # 1 - |c|^n
        sign *= flip
    return total


@kernel
def blur_corners(places: Array, jumps: Array, z: Array, deviation: Array) -> Array:
    """⟨ρ(z + deviation e)⟩ for ρ as in `theory.corners`, with a deviation for each column of z."""
    total = np.zeros(z.shape)
    for corner, place in enumerate(places):
        a, b, c = jumps[corner, 0], jumps[corner, 1], jumps[corner, 2]
        for i in range(len(z)):
            for j in range(z.shape[1]):
                past, spread = z[i, j] - place, deviation[j]
                t = at_most(abs(past) / (spread + 1e-300), 30.0)
                tail = normal_tail(t)
                step = 1 - tail if past > 0 else tail
                ramp = past * step + spread * gaussian(t, 0.5) * (1 / math.sqrt(2 * math.pi))
                total[i, j] += (a + c * spread * spread) * step + (b + c * past) * ramp
    return total


@inline
def _mehler(left: Array, a: int, right: Array, b: int, c: float) -> tuple[float, float]:
    """Σ left[a, n] right[b, n] c^n, and the first power of c left out."""
    total, power, step = 0.0, 1.0, ((c * c) ** 2) ** 2
    for eighth in range(left.shape[1] // 8):
        n = 8 * eighth
        # fmt: off
        terms = (
            left[a, n] * right[b, n], left[a, n + 1] * right[b, n + 1],
            left[a, n + 2] * right[b, n + 2], left[a, n + 3] * right[b, n + 3],
            left[a, n + 4] * right[b, n + 4], left[a, n + 5] * right[b, n + 5],
            left[a, n + 6] * right[b, n + 6], left[a, n + 7] * right[b, n + 7],
        )
        # fmt: on
        total += power * polynomial(c, terms)
        power *= step
        if power < 1e-17:
            break
    return total, power


@kernel
def series_sums(left: Array, right: Array, first: Indices, second: Indices, gap: Array) -> Array:
    """Mehler's series Σ a_n b_n c^n for two different functions."""
    sums = np.empty(gap.size)
    for pair in range(gap.size):
        c = math.copysign(1 - abs(gap[pair]), gap[pair])
        sums[pair] = _mehler(left, first[pair], right, second[pair], c)[0]
    return sums


@kernel
def series_gaps(
    coefficients: Array,
    tails: Array,
    log_root: Array,
    first: Indices,
    second: Indices,
    gap: Array,
    result: Array,
    error: Array,
) -> None:
    """Mehler's series Σ a_n b_n c^n, and its error. `tails` holds each Σ a_n² left out."""
    order = coefficients.shape[1]
    for pair in range(gap.size):
        a, b, size = first[pair], second[pair], abs(gap[pair])
        c = math.copysign(1 - size, gap[pair])
        total, power = _mehler(coefficients, a, coefficients, b, c)
        distance = 1 - abs(total)
        bound = power * math.sqrt(tails[a] * tails[b]) + 1e-15
        if distance < 1e-3:
            close_bound = 2 * max(tails[a], tails[b])
            if close_bound < 1e-5:  # no jump, so the terms left out vanish with the distance
                close_bound *= min(1.0, 4 * order * (size + (log_root[a] - log_root[b]) ** 2))
            if close_bound < bound:
                left, right = coefficients[a], coefficients[b]
                distance = _close_gap(left, right, gap[pair], math.copysign(1.0, total))
                bound = close_bound
        result[pair], error[pair] = math.copysign(distance, total), bound
