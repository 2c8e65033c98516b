from html.parser import HTMLParser

from loglin.scoring.bootstrap import paired_bootstrap, wer_interval
from loglin.scoring.report import SystemScores, html_report
from loglin.scoring.wer import score


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.cells, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "i":
            self.cells.append(dict(attributes).get("class"))

    def handle_data(self, data):
        self.text += data


def system(name, references, hypotheses):
    scores = score(references, hypotheses, check_vocabulary=False)
    return SystemScores(name, scores, wer_interval(scores.utterances))


def test_two_systems_share_the_reference_columns():
    references = {"u": ["a", "b", "c"]}
    first, second = (
        system("1", references, {"u": ["x", "a", "b", "z"]}),
        system("2", references, {"u": ["a", "c"]}),
    )
    page = Page(
        html_report([first, second], paired_bootstrap(first.scores.utterances, second.scores.utterances))
    )
    assert page.cells[4::3] == ["I", "C", "C", "S"]
    assert page.cells[5::3] == ["C", "C", "D", "C"]
    assert ("article", {"class": "second"}) in page.tags


def test_the_verdict_names_the_better_system_only_beyond_chance():
    references = {str(key): ["a"] for key in range(20)}
    right, close, wrong = (
        system("", references, {key: ["b" if int(key) < errors else "a"] for key in references})
        for errors in (0, 1, 20)
    )
    for first, second, verdict in (right, wrong, "A is"), (wrong, right, "B is"), (right, close, "be chance"):
        comparison = paired_bootstrap(first.scores.utterances, second.scores.utterances)
        assert verdict in Page(html_report([first, second], comparison)).text


def test_users_text_stays_text_and_nothing_is_loaded():
    odd = '"><script/src=x>&amp;'
    only = system(odd, {odd: [odd, "b"]}, {odd: [odd + "2"]})
    page = Page(html_report([only], speakers={odd: odd}))
    assert page.text.count(odd) >= 7
    assert not any(tag in ("script", "link") or {"src", "href"} & set(names) for tag, names in page.tags)
