"""What each generation of card offers. An architecture is a number: 90 is sm_90."""

OLDEST = 75
SHARED_WITHOUT_OPT_IN = 48 * 1024
_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}


def shared_limit(sm: int) -> int:
    """The most shared memory that a block can have, in bytes; for an unknown card, the least."""
    return 1024 * _SHARED_KIB.get(sm, _SHARED_KIB[OLDEST])
