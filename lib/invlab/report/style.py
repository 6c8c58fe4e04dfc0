"""One look for every figure, and one colour and name for every method."""

# Okabe and Ito's colour-blind safe palette. The methods' colours add Paul Tol's muted one.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def label(method: str) -> str:
    """The name of a method as the book prints it.

    Args:
        method: The method's `name`, such as `"and-mask"`.

    Returns:
        Its `label`, or `method` itself if the book does not know it.
    """
    return getattr(_known(method), "label", method)


def color(method: str) -> str:
    """The colour that a method has throughout the book.

    Args:
        method: The method's `name`, such as `"and-mask"`.

    Returns:
        A colour as `#RRGGBB`; grey for a method that the book does not know.
    """
    return getattr(_known(method), "color", "#777777")


def _known(name: str) -> type | None:
    # Imported here, so that the theory chapters and the book's tooling do not wait for torch.
    from invlab.methods import METHODS

    return METHODS.get(name)


def setup() -> None:
    """Give the figures of a notebook the book's style."""
    import matplotlib as mpl
    from cycler import cycler

    mpl.rcParams.update(
        {
            "figure.figsize": (6.4, 3.4),
            "figure.constrained_layout.use": True,
            "font.size": 10.5,
            "axes.titlesize": 10.5,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": cycler(color=PALETTE),
            "legend.frameon": False,
            "legend.fontsize": 10,
        }
    )
