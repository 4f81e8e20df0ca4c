"""What each generation of card offers. An architecture is a number: 90 is sm_90."""

OLDEST = 75
SHARED_WITHOUT_OPT_IN = 48 * 1024
_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}
# Of a T4, A100, A10, Jetson Orin, L4, H100, B200, B300 and RTX 5090.
_MULTIPROCESSORS = {75: 40, 80: 108, 86: 72, 87: 16, 89: 58, 90: 132, 100: 148, 103: 148, 120: 170}


def shared_limit(sm: int) -> int:
    """The most shared memory that a block can have, in bytes; for an unknown card, the least."""
    return 1024 * _SHARED_KIB.get(sm, _SHARED_KIB[OLDEST])


def usual_multiprocessors(sm: int) -> int:
    """Those of a common card of that generation, for when there is no card to ask."""
    return _MULTIPROCESSORS.get(sm, _MULTIPROCESSORS[OLDEST])
