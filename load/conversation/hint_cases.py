"""Sentences with a rare name or term in braces, and others with none. Model-written.

Some of the others have an ordinary word that sounds like one of the terms.
"""


def _lines(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.strip().splitlines())


TUNING_TERMS = _lines("""
    I need a refill of {atorvastatin}.
    Is {Doctor Okonkwo} in today?
    We run it on {Kubernetes} at work.
    Put me through to {Przybylski}, please.
    I live near {Poughkeepsie} now.
    Do you still sell the {Zentrova} blender?
    My doctor gave me {lisinopril} last week.
    I'd like the {bibimbap} with tofu.
    The booking is under {Venkataraman}.
    Can I upgrade to {Flexora} today?
    We are flying to {Ljubljana} in May.
    She takes {Xarelto} every morning.
    Ask {Thandiwe} about the invoice.
    The {Grafana} page is blank.
    I'll have a glass of {Vermentino}.
    Is the {Norvik} sofa in stock?
    He was told it is {costochondritis}.
    My name is {Anselm Quigley}.
    Send it to the {Kelmscott} office.
    I signed up with {Lumio} in June.
    Tell {Marit} that I called.
    The part is made by {Haldex}.
    Does it work with {Zigbee} lamps?
    I am allergic to {cefalexin}.
""")
TUNING_OTHERS = _lines("""
    I think the idea has some merit.
    We drove north to Norfolk last summer.
    Is the graph on a separate page?
    Please hold the next train for me.
    I would like a more flexible plan.
    Can you come quickly to the central office?
    My doctor is on holiday this week.
    The market opens at nine.
    We hired a limo for the wedding.
    Listen, April is too late for us.
""")
HELD_OUT_TERMS = _lines("""
    I have run out of {levothyroxine}.
    Can I take {omeprazole} with food?
    They switched me to {Eliquis} in March.
    Is {montelukast} safe for children?
    The label says {hydrochlorothiazide}.
    How much does {Jardiance} cost?
    I was given {ondansetron} at the hospital.
    My mother is on {donepezil} now.
    The scan showed {diverticulosis}.
    I am booked for a {cholecystectomy}.
    May I speak to {Oyelaran}, please?
    The account belongs to {Krishnamurthy}.
    I have a meeting with {Nakagawa} at noon.
    Please leave a note for {Abernethy}.
    My surname is {Szymanski}.
    Is {Farzaneh} working tomorrow?
    This is {Ignatius Belcourt} calling.
    The table is for {Papadakis}.
    I spoke with {Temperance Adjei} yesterday.
    Could {Yevgenia} call me back?
    We are moving to {Schenectady} soon.
    Is there a train to {Aberystwyth} tonight?
    I need a hotel in {Oaxaca}.
    The parcel is stuck in {Tuscumbia}.
    Do you deliver to {Kissimmee}?
    Our branch is on {Valdemar} Street.
    I am flying home from {Tbilisi}.
    The cabin is near {Ocracoke}.
    Drop me at {Marlowe Quay}, please.
    She studies in {Uppsala} this year.
    My {Veltrix} router keeps restarting.
    I want to cancel {Streamora} today.
    Does the {Aquilon} heater have a timer?
    We pay through {Paylocity} each month.
    Is {Brightwyn} covered by my plan?
    The {Tessaro} jacket is too small.
    I cannot log in to {Quorvia}.
    How do I reset my {Nimbix} password?
    Send me the {Calyptra} brochure.
    I bought the {Orvana} mattress online.
    Our data is kept in {Postgres}.
    We deploy with {Ansible} on Fridays.
    The model was trained in {PyTorch}.
    Can you restart {Traefik} for me?
    The alert came from {Zabbix}.
    I would like the {shakshuka}, please.
    Do you have any {gochujang} left?
    One order of {arancini} to start.
    We will share a bottle of {Albarino}.
    Is the {kouign amann} fresh today?
""")
HELD_OUT_OTHERS = _lines("""
    The traffic was terrible this morning.
    That sounds like a sensible plan.
    I want to stream more films at home.
    Is there a bright window in the room?
    Please post the rest of the letters.
    The temperature dropped last night.
    Can you bring a torch and a pie?
    I left my key at the front desk.
    We pay the city every month.
    She gave a very eloquent speech.
    My guardian will sign the form.
    Could you call me back tomorrow?
    I need to change my delivery address.
    The heater in my room is broken.
    What time does the pharmacy close?
    We would like a table by the window.
    My card was charged twice.
    Is there parking near the station?
    I have not received my parcel yet.
    Please cancel my appointment on Friday.
    My brother Martin lives in Boston.
    Do you have this jacket in blue?
    The orange juice was not fresh.
    How long is the flight to Chicago?
    Thank you, that is all I needed.
""")
