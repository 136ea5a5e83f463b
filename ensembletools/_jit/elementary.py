"""Elementary functions without branches or library calls, so that loops over them vectorise.

Each table is a fit at Chebyshev points to the function named beside it, lowest power first.
"""

import math

import numpy as np

from .instructions import fma, from_bits, polynomial, to_bits
from .options import inline

# fmt: off
_EXPM1 = (  # (exp(r) - 1 - r) / r² for |r| < log(2) / 2
    0.5000000000000001, 0.16666666666666669, 0.041666666666623824, 0.008333333333330039,
    0.0013888888917367081, 0.00019841269863171557, 2.4801521057868204e-05,
    2.7557268276905696e-06, 2.7620201591031547e-07, 2.5100472505694996e-08,
)
_HALF_TANH = (  # tanh(r / 2) / r as a ratio of polynomials in r², for |r| < log(2) / 2
    (15131.20369793599, 420.26672258657374, 1.0),
    (30262.40739587198, 3362.400728162435, 30.013332384826654),
)
_ATANH = (  # (2 atanh(s) / s - 2) / s² in s², for |s| < 3 - 2√2
    0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496,
    0.1818289243253687, 0.15331611722055008, 0.14617807153417325,
)
_SIN = (  # (sin(r) / r - 1) / r² in r², for |r| < π/4
    -0.16666666666666666, 0.008333333333330936, -0.00019841269836740532,
    2.7557316093198404e-06, -2.5051129896450185e-08, 1.5917988979397435e-10,
)
_COS = (  # (cos(r) - 1) / r² in r², for |r| < π/4
    -0.5, 0.04166666666666664, -0.0013888888888880734, 2.480158729366189e-05,
    -2.7557315555381283e-07, 2.0875885001628906e-09, -1.136789634714201e-11,
)
_ERF = (  # erf(x) / x in x², for |x| < 1
    1.1283791670955126, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
    0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707,
    -1.492473690741966e-05, 1.6447424703317362e-06, -1.6208483801871705e-07,
    1.3720064546777686e-08, -7.795898827002142e-10,
)
_TAIL = (  # Φ(-z) exp(z² / 2) (z + 5) in (z - 5) / (z + 5), for 0 < z < 40
    0.769193049750063, -0.6653825028900567, 0.49530561596997386, -0.31353315667129955,
    0.16502036617051113, -0.06911863870640436, 0.020795066797416595, -0.0029933767701593532,
    -0.0007978693739469138, 0.0005448990707733159, -5.937586780212169e-05,
    -4.976288868029808e-05, 1.6681694446690882e-05, 3.981274923141603e-06,
    -2.770264894685992e-06, -3.376318795644607e-07, 4.343124300104718e-07,
    4.385236079192329e-08, -6.65400740125251e-08, -1.0623937439932971e-08,
    7.573702456952603e-09, 2.2061860857956886e-09,
)
# fmt: on

# Constants in pieces short enough that an integer times a piece is exact.
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.570796325802803, 9.920935791635221e-10, 5.170182981794105e-19)
SIN_LIMIT = 1e6

_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to an integer, which the low bits then hold.
_MANTISSA_BITS = np.uint64(52)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_ONE_BITS = np.float64(1.0).view(np.uint64)
_ROUNDER_BITS = np.float64(_ROUNDER).view(np.uint64)


@inline
def at_most(x: float, limit: float) -> float:
    """The smaller of the two, letting a NaN through."""
    return limit if x > limit else x


@inline
def _reduce(x: float, shift: float) -> tuple[float, float]:
    """``(2^(k + shift), r)`` such that exp(x) = 2^k exp(r), with |r| ≤ log(2) / 2."""
    rounder = _ROUNDER + 1023.0 + shift
    rounded = fma(x, 1.0 / math.log(2.0), rounder)
    k = rounded - rounder
    return from_bits(to_bits(rounded) << _MANTISSA_BITS), fma(k, -_LOG_2[1], fma(k, -_LOG_2[0], x))


@inline
def decay(x: float) -> float:
    """exp(-x) for x ≥ 0. The power of two is applied in two steps to reach subnormal results."""
    power, r = _reduce(-at_most(x, 800.0), 200.0)
    return fma(power, fma(r * r, polynomial(r, _EXPM1), r), power) * 2.0**-200


@inline
def _half_tanh(r: float) -> tuple[float, float]:
    """``(odd, even)`` such that exp(r) = (even + odd) / (even - odd), for |r| ≤ log(2) / 2.

    A caller that divides anyway gets its exponential from this with half the multiplications.
    """
    square, (a, b, _), (c, d, e) = r * r, _HALF_TANH[0], _HALF_TANH[1]
    return r * fma(square + b, square, a), fma(fma(e, square, d), square, c)


@inline
def decay_ratio(x: float) -> tuple[float, float]:
    """The numerator and denominator of exp(-x), for x ≥ 0."""
    power, r = _reduce(-at_most(x, 800.0), 200.0)
    odd, even = _half_tanh(r)
    return power * (even + odd), (even - odd) * 2.0**200


@inline
def tanh_and_slope(x: float) -> tuple[float, float]:
    """Both from one exponential. The slope keeps its digits down to 1e-299, and is then 0."""
    power, r = _reduce(2.0 * at_most(abs(x), 345.0), 0.0)
    odd, even = _half_tanh(r)
    rise, rest = fma(power - 1.0, even + odd, 2.0 * odd), 2.0 * (even - odd)
    size = rise / (rise + rest)
    return math.copysign(size, x), 0.0 if abs(x) > 345.0 else rest / (rise + rest) * (1.0 + size)


@inline
def tanh(x: float) -> float:
    return tanh_and_slope(x)[0]


@inline
def gaussian(z: float, rate: float) -> float:
    """exp(-rate z²), for a rate of 1 or 1/2."""
    z = at_most(abs(z), 40.0)
    square = z * z
    rounding = fma(z, z, -square)  # The exponential would magnify this z² times.
    return decay(rate * square) * fma(rounding, -rate, 1.0)


@inline
def _log_ratio(s: float) -> float:
    """log((1 + s) / (1 - s)) for |s| < 3 - 2√2."""
    return s * fma(s * s, polynomial(s * s, _ATANH), 2.0)


@inline
def log(x: float) -> float:
    """log(x) for a positive normal number."""
    biased = (to_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)) >> _MANTISSA_BITS
    mantissa = from_bits(to_bits(x) + _ONE_BITS - (biased << _MANTISSA_BITS))
    exponent = from_bits(_ROUNDER_BITS | biased) - (_ROUNDER + 1023.0)
    return fma(exponent, math.log(2.0), _log_ratio((mantissa - 1.0) / (mantissa + 1.0)))


@inline
def log1p_decay(x: float) -> float:
    """log(1 + exp(-x)) for x ≥ 0."""
    top, bottom = decay_ratio(x)
    halved = 1.0 if x < math.asinh(1.0) else 0.0
    ratio = fma(-halved, bottom, top) / fma(2.0 + halved, bottom, top)
    return fma(halved, math.log(2.0), _log_ratio(ratio))


@inline
def sin_cos(r: float) -> tuple[float, float]:
    """Sine and cosine for |r| ≤ π/4."""
    square = r * r
    return fma(r * square, polynomial(square, _SIN), r), fma(square, polynomial(square, _COS), 1.0)


@inline
def sin(x: float) -> float:
    """sin(x) for |x| ≤ SIN_LIMIT."""
    rounded = fma(x, 2.0 / math.pi, _ROUNDER)
    k = rounded - _ROUNDER
    sine, cosine = sin_cos(fma(k, -_HALF_PI[2], fma(k, -_HALF_PI[1], fma(k, -_HALF_PI[0], x))))
    quadrant = to_bits(rounded)
    value = cosine if quadrant & np.uint64(1) else sine
    return -value if quadrant & np.uint64(2) else value


@inline
def normal_tail(z: float) -> float:
    """Φ(-z) for z ≥ 0."""
    z = at_most(z, 40.0)
    inverse = 1.0 / (z + 5.0)
    return polynomial((z - 5.0) * inverse, _TAIL) * inverse * gaussian(z, 0.5)


@inline
def erf(x: float) -> float:
    near = x * polynomial(x * x, _ERF)
    far = math.copysign(fma(normal_tail(abs(x) * math.sqrt(2.0)), -2.0, 1.0), x)
    return near if abs(x) < 1.0 else far
