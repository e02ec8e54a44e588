"""A small codebook, and made-up answers to "What does your business do?".

A language model wrote the codebook's index entries and the businesses' activities, and
this file joins the activities at random. The codes and their titles are from the 2007
and 2012 editions of NAICS, by the US Census Bureau.
"""

import numpy as np
import pandas as pd

# Each code's title, and then its index entries.
CODEBOOK = {
    "22": ["Utilities"],
    "221119": ["Other electric power generation", "Solar farms", "Wind farms"],
    "221310": ["Water supply and irrigation systems", "Water treatment plants"],
    "23": ["Construction"],
    "238210": ["Electrical contractors", "Electricians", "Alarm installation"],
    "238220": ["Plumbing, heating, and air-conditioning contractors", "Plumbers"],
    "31-33": ["Manufacturing"],
    "311811": ["Retail bakeries", "Cake shops that bake on the premises"],
    "311812": ["Commercial bakeries", "Bread factories", "Wholesale baking"],
    "44-45": ["Retail trade"],
    "441120": ["Used car dealers", "Second-hand vehicle sales"],
    "72": ["Accommodation and food services"],
    "722110": ["Full-service restaurants", "Bistros", "Dining with table service"],
    "722211": ["Limited-service restaurants", "Fast food", "Takeout shops"],
    "722320": ["Caterers", "Food for events", "Banquet halls"],
    "81": ["Other services"],
    "811111": ["General automotive repair", "Car mechanics", "Engine repair"],
    "811121": ["Automotive body, paint, and interior repair", "Collision shops"],
}
# The next edition renumbers the restaurants, and splits a kind of power station in two.
CROSSWALK = {"722110": "722511", "722211": "722513", "221119": ["221114", "221115"]}
NEXT_CODEBOOK = {
    **{code: phrases for code, phrases in CODEBOOK.items() if code not in CROSSWALK},
    "722511": CODEBOOK["722110"],
    "722513": CODEBOOK["722211"],
    "221114": ["Solar electric power generation", "Solar farms"],
    "221115": ["Wind electric power generation", "Wind farms"],
}

# Some things that businesses do, by their code in the next edition.
ACTIVITIES = {
    "221114": (
        "sell power from solar panels; feed the grid from a photovoltaic park; "
        "own forty acres of panels; turn sunlight into electricity for the utility; "
        "run a field of mirrors that makes power"
    ),
    "221115": (
        "run a wind farm; operate turbines on the ridge; own offshore turbines; "
        "sell the current from our windmills; make power from the sea breeze"
    ),
    "221310": (
        "treat drinking water; pipe water to farms; run the town's reservoir; "
        "maintain the mains and read meters; pump wells for the district; "
        "run a desalination plant; keep the canals flowing to the orchards; "
        "supply the taps of three villages; operate a pumping station; "
        "chlorinate the public supply"
    ),
    "238210": (
        "rewire old houses; fit solar panels on roofs; install alarms and cabling; "
        "replace fuse boxes; put in chargers for electric cars; hang shop lighting; "
        "pull network cable in offices; add sockets and switches; "
        "hook up standby generators; wire restaurant kitchens"
    ),
    "238220": (
        "fix leaking pipes; install boilers; fit water heaters; service heat pumps; "
        "put sprinklers in restaurant kitchens; unblock toilets; run ductwork; "
        "connect gas ovens; replace radiators; put in walk-in freezers"
    ),
    "311811": (
        "bake bread and sell it over the counter; make birthday cakes to order; "
        "run a pastry shop; sell our own bagels; bake pies for walk-in customers; "
        "make wedding cakes; sell sourdough from our own oven; run a patisserie; "
        "ice cupcakes for passers-by; bake croissants for the neighbourhood"
    ),
    "311812": (
        "supply sliced bread to supermarkets; make buns for burger chains; "
        "run a doughnut factory; bake rolls for hotels; sell muffins wholesale; "
        "ship loaves by the truckload; pack pitta for grocers; "
        "produce pizza bases for restaurants; supply airlines with pastries; "
        "make cakes for vending machines"
    ),
    "441120": (
        "sell second-hand cars; buy and resell pickups; run a lot of pre-owned vans; "
        "trade in vintage automobiles; do up old cars to sell them; "
        "sell off ex-rental sedans; have a forecourt of trade-ins; flip motors; "
        "retail repossessed SUVs; find buyers for former police cruisers"
    ),
    "722511": (
        "serve dinner at the table; run a steakhouse; keep a diner with waiters; "
        "cook a tasting menu; run a sit-down pizzeria; have a trattoria; "
        "take reservations for seafood suppers; run a curry house; "
        "seat eighty for lunch and dinner; pair wines with five courses"
    ),
    "722513": (
        "sell burgers at a drive-through; deliver pizza; make sandwiches to go; "
        "run a noodle takeaway; serve tacos at the counter; fry fish and chips; "
        "have a fried chicken franchise; wrap kebabs for the night crowd; "
        "sell salads that you pay for first; run a burrito bar"
    ),
    "722320": (
        "cook for weddings; bring buffets to offices; serve dinner at private parties; "
        "run a banquet hall; make sandwiches for conferences; do funeral teas; "
        "roast hogs at birthdays; pass canapes at galas; "
        "take our barbecue to company picnics; feed guests at bar mitzvahs"
    ),
    "811111": (
        "fix engines; service cars and vans; run a garage; replace brakes; "
        "find electrical faults in cars; do tune-ups; change timing belts; "
        "get old bangers running again; swap clutches; mend radiators and gaskets"
    ),
    "811121": (
        "beat out dents; respray cars; repair crash damage; reupholster car seats; "
        "restore the bodywork of vintage automobiles; straighten bumpers; "
        "fix hail damage for insurers; weld rusty panels; buff out scratches; "
        "replace convertible tops"
    ),
}
OPENINGS = (
    *("We {}", "I {}", "Family firm. We {}", "My partner and I {}", "Mostly we {}"),
    *("We are a small team, and we {}", "Our staff {}"),
)
ENDINGS = ("", " in the city", ", mainly at weekends", " since 2009", " all year round")
# This share of the businesses name a second activity, which makes them hard to code.
SIDE_LINES = 0.15


def load_survey(n_rows=1500, seed=0):
    """Return distinct answers, with their true codes in both editions."""
    rng = np.random.default_rng(seed)
    activities = [
        (code, phrase)
        for code, phrases in ACTIVITIES.items()
        for phrase in phrases.split("; ")
    ]
    answers = {}
    while len(answers) < n_rows:
        (code, main), (_, side) = rng.choice(activities, 2, replace=False).tolist()
        ending = (
            f", and also {side}" if rng.random() < SIDE_LINES else rng.choice(ENDINGS)
        )
        answers[rng.choice(OPENINGS).format(main) + ending] = code

    parts = pd.Series(CROSSWALK).explode()
    codes = pd.Series(answers.values())
    earlier_codes = codes.replace(dict(zip(parts, parts.index, strict=True)))
    survey = pd.DataFrame(
        {"text": answers.keys(), "code": earlier_codes, "next_code": codes}
    )
    return survey.sample(frac=1, random_state=seed, ignore_index=True)
