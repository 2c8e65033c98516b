from loglin.runtime.arrays import Doubles

def update_rows(
    inverse_squares: Doubles,
    products: Doubles,
    frames: float,
    transform: Doubles,
    inverse: Doubles,
    passes: int,
) -> None: ...
