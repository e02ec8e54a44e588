"""Made-up answers to "What does your business do?", for the tutorial.

A language model wrote the phrases, and this file joins them at random. The codes and
their titles are from the 2007 edition of NAICS, by the US Census Bureau.
"""

import numpy as np
import pandas as pd

SECTORS = {
    "22": "Utilities",
    "23": "Construction",
    "31": "Manufacturing",
    "44": "Retail trade",
    "72": "Accommodation and food services",
    "81": "Other services",
}
# Each code's title, and some things that such a business does.
INDUSTRIES = {
    "221119": (
        "Other electric power generation",
        "run a wind farm; sell power from solar panels; operate turbines on the ridge; "
        "feed the grid from a photovoltaic park; generate renewable energy",
    ),
    "221310": (
        "Water supply and irrigation systems",
        "treat drinking water; pipe water to farms; run the town's reservoir; "
        "maintain the mains and read meters; pump wells for the district",
    ),
    "238210": (
        "Electrical contractors",
        "rewire old houses; fit solar panels on roofs; install alarms and cabling; "
        "replace fuse boxes; put in chargers for electric cars",
    ),
    "238220": (
        "Plumbing, heating, and air-conditioning contractors",
        "fix leaking pipes; install boilers; fit water heaters; service heat pumps; "
        "put sprinklers in restaurant kitchens",
    ),
    "311811": (
        "Retail bakeries",
        "bake bread and sell it over the counter; make birthday cakes to order; "
        "run a pastry shop; sell our own bagels; bake pies for walk-in customers",
    ),
    "311812": (
        "Commercial bakeries",
        "supply sliced bread to supermarkets; make buns for burger chains; "
        "run a doughnut factory; bake rolls for hotels; sell muffins wholesale",
    ),
    "441120": (
        "Used car dealers",
        "sell second-hand cars; buy and resell pickups; run a lot of pre-owned vans; "
        "trade in vintage automobiles; do up old cars to sell them",
    ),
    "722110": (
        "Full-service restaurants",
        "serve dinner at the table; run a steakhouse; keep a diner with waiters; "
        "cook a tasting menu; run a sit-down pizzeria",
    ),
    "722211": (
        "Limited-service restaurants",
        "sell burgers at a drive-through; deliver pizza; make sandwiches to go; "
        "run a noodle takeaway; serve tacos at the counter",
    ),
    "722320": (
        "Caterers",
        "cook for weddings; bring buffets to offices; serve dinner at private parties; "
        "run a banquet hall; make sandwiches for conferences",
    ),
    "811111": (
        "General automotive repair",
        "fix engines; service cars and vans; run a garage; replace brakes; "
        "find electrical faults in cars",
    ),
    "811121": (
        "Automotive body, paint, and interior repair",
        "beat out dents; respray cars; repair crash damage; reupholster car seats; "
        "restore the bodywork of vintage automobiles",
    ),
}
OPENINGS = (
    *("We {}", "I {}", "Family firm. We {}", "My partner and I {}", "Mostly we {}"),
    *("We are a small team, and we {}", "Our staff {}"),
)
ENDINGS = ("", " in the city", ", mainly at weekends", " since 2009", " all year round")
# This share of the businesses name a second activity, which makes them hard to code.
SIDE_LINES = 0.15


def load_survey(n_rows=1500):
    """Return distinct answers with their true codes, and each node's title."""
    rng = np.random.default_rng(0)
    activities = [
        (code, phrase)
        for code, (_, phrases) in INDUSTRIES.items()
        for phrase in phrases.split("; ")
    ]
    answers = {}
    while len(answers) < n_rows:
        (code, main), (_, side) = rng.choice(activities, 2, replace=False).tolist()
        ending = (
            f", and also {side}" if rng.random() < SIDE_LINES else rng.choice(ENDINGS)
        )
        answers[rng.choice(OPENINGS).format(main) + ending] = code
    survey = pd.DataFrame({"text": answers.keys(), "code": answers.values()})
    titles = SECTORS | {code: title for code, (title, _) in INDUSTRIES.items()}
    return survey.sample(frac=1, random_state=0, ignore_index=True), titles
