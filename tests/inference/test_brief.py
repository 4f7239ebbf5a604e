from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.delegation.brief import condense


def count_words(text):
    return len(text.split())


def test_instructions_that_fit_are_untouched():
    assert condense("Be kind.\n\n- Be brief.", 50, count_words) == "Be kind.\n\n- Be brief."


def test_the_role_and_the_rules_outlast_a_catalogue_wherever_they_stand():
    rows = [f"Item {n} is on shelf {n % 9} and costs {n} dollars." for n in range(900)]
    wanted = ["You are Ada, of Finch Books.", "Never promise a refund.", "Keep a cheerful tone."]
    text = "\n".join([wanted[0], *rows[:400], wanted[1], *rows[400:700], wanted[2], *rows[700:]])
    brief = condense(text, 60, count_words).splitlines()
    assert [line for line in brief if line in wanted] == wanted


def test_a_long_text_is_not_counted_whole():
    counted = []
    text = " ".join(f"Rule {n} holds." for n in range(5000))
    condense(text, 200, lambda part: counted.append(part) or count_words(part))
    assert sum(map(len, counted)) < len(text) / 20


@given(st.text("ab .\n!", max_size=3000), st.integers(0, 600))
def test_a_brief_fits_and_holds_only_the_authors_words(text, most):
    brief = condense(text, most, len)
    assert len(brief) <= most and all(line in text for line in brief.splitlines())
