import matplotlib.pyplot as plt
from matplotlib.colors import same_color

from invlab.report import PALETTE, diagrams


def test_arrows_run_between_the_boxes_and_only_changing_ones_are_coloured():
    nodes = {"a long cause": (0, 0), "y": (1, 0), "effect": (2, 0)}
    ax = diagrams.causal(
        nodes, [("a long cause", "y", "0.8")], changing=[("y", "effect")], hidden=["y"]
    )
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch() for text in ax.texts[:3]]
    for i, (head, ink) in enumerate(zip(ax.patches[::2], ("black", PALETTE[1]), strict=True)):
        span = head.get_window_extent()
        assert boxes[i].get_window_extent().x1 < span.x0
        assert span.x1 < boxes[i + 1].get_window_extent().x0
        assert same_color(head.get_facecolor(), ink)
    assert [same_color(box.get_facecolor(), "white") for box in boxes] == [True, False, True]
    assert ax.texts[3].get_text() == "0.8"
    plt.close(ax.figure)
