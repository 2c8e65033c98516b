"""Walking a phonetic decision tree of loglin.kaldi.tree.Question."""


def find_leaf(node, context, pdf_class):
    """A question with a negative key asks for the pdf-class, and any other for that place in the context."""
    while isinstance(node, tuple):
        key, yes_values, children = (<tuple>node)[0], (<tuple>node)[1], (<tuple>node)[2]
        value = pdf_class if key < 0 else context[key]
        if yes_values is not None:
            node = children[0 if value in <frozenset>yes_values else 1]
        else:
            node = children[value] if 0 <= value < len(children) else None
    return node
