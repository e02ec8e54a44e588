"""The built-in hierarchies. docs/taxonomies.md says where each placement comes from."""


def _words(**branches: str) -> dict[str, list[str]]:
    return {parent: children.split() for parent, children in branches.items()}


# Parrott (2001). A name that the table repeats lower in its own branch is kept once,
# at the higher place.
PARROTT = _words(
    emotion="love joy surprise anger sadness fear",
    love="affection lust longing",
    affection="""adoration fondness liking attraction caring tenderness compassion
        sentimentality""",
    lust="arousal desire passion infatuation",
    joy="cheerfulness zest contentment pride optimism enthrallment relief",
    cheerfulness="""amusement bliss gaiety glee jolliness joviality delight enjoyment
        gladness happiness jubilation elation satisfaction ecstasy euphoria""",
    zest="enthusiasm zeal excitement thrill exhilaration",
    contentment="pleasure",
    pride="triumph",
    optimism="eagerness hope",
    enthrallment="rapture",
    surprise="amazement astonishment",
    anger="irritation exasperation rage disgust envy torment",
    irritation="aggravation agitation annoyance grouchiness grumpiness",
    exasperation="frustration",
    rage="""outrage fury wrath hostility ferocity bitterness hate loathing scorn spite
        vengefulness dislike resentment""",
    disgust="revulsion contempt",
    envy="jealousy",
    sadness="""suffering disappointment shame neglect sympathy depression despair
        hopelessness gloom glumness unhappiness grief sorrow woe misery melancholy""",
    suffering="agony hurt anguish",
    disappointment="dismay displeasure",
    shame="guilt regret remorse",
    neglect="""alienation isolation loneliness rejection homesickness defeat dejection
        insecurity embarrassment humiliation insult""",
    sympathy="pity",
    fear="horror nervousness",
    horror="alarm shock fright terror panic hysteria mortification",
    nervousness="anxiety tenseness uneasiness apprehension worry distress dread",
)

# The sentiment and Ekman mappings of Demszky et al. (2020). Each Ekman group has the
# name of one of its classes, hence the suffix.
GOEMOTIONS = _words(
    emotion="positive negative ambiguous neutral",
    positive="joy_group",
    negative="anger_group disgust_group fear_group sadness_group",
    ambiguous="surprise_group",
    joy_group="""admiration amusement approval caring desire excitement gratitude joy
        love optimism pride relief""",
    anger_group="anger annoyance disapproval",
    disgust_group="disgust",
    fear_group="fear nervousness",
    sadness_group="disappointment embarrassment grief remorse sadness",
    surprise_group="confusion curiosity realization surprise",
)

# The 32 labels of Rashkin et al. (2019). The placements are model-labelled, with most
# families named after Parrott's.
EMPATHETIC_DIALOGUES = _words(
    emotion="positive negative ambiguous",
    positive="joy optimism love",
    negative="anger fear sadness shame",
    ambiguous="surprise longing",
    joy="content excited grateful joyful proud",
    optimism="anticipating confident hopeful prepared",
    love="caring faithful trusting",
    anger="angry annoyed disgusted furious jealous",
    fear="afraid anxious apprehensive terrified",
    sadness="devastated disappointed lonely sad",
    shame="ashamed embarrassed guilty",
    surprise="impressed surprised",
    longing="nostalgic sentimental",
)

# Levels 2 and 3 of the Touché23-ValueEval taxonomy. Hedonism, Face and Humility lie on
# borders of Schwartz's circle, and have two parents.
SCHWARTZ = {
    "Values": [
        "Openness to change",
        "Self-enhancement",
        "Conservation",
        "Self-transcendence",
    ],
    "Openness to change": [
        "Self-direction: thought",
        "Self-direction: action",
        "Stimulation",
        "Hedonism",
    ],
    "Self-enhancement": [
        "Hedonism",
        "Achievement",
        "Power: dominance",
        "Power: resources",
        "Face",
    ],
    "Conservation": [
        "Face",
        "Security: personal",
        "Security: societal",
        "Tradition",
        "Conformity: rules",
        "Conformity: interpersonal",
        "Humility",
    ],
    "Self-transcendence": [
        "Humility",
        "Benevolence: caring",
        "Benevolence: dependability",
        "Universalism: concern",
        "Universalism: nature",
        "Universalism: tolerance",
        "Universalism: objectivity",
    ],
}

BUILT_IN = {
    "parrott": PARROTT,
    "goemotions": GOEMOTIONS,
    "empathetic_dialogues": EMPATHETIC_DIALOGUES,
    "schwartz": SCHWARTZ,
}
