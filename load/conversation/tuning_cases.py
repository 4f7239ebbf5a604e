"""The cases to tune on."""

from load.conversation.cases import CaseSet

CASES = CaseSet(
    voices=("john", "kristin"),
    backchannel_voices=("john", "kristin"),
    questions={
        "What is the capital of France?": "paris",
        "How many days are there in a week?": "7",
        "What color is a ripe banana?": "yellow",
        "Who wrote Romeo and Juliet?": "shakespeare",
        "Tell me the largest planet in the solar system.": "jupiter",
        "What is two plus two?": "4",
        "Which animal says meow?": "cats?",
        "What language do they speak in Mexico?": "spanish",
        "Can you tell me the capital of Spain?": "madrid",
        "What is the opposite of hot?": "cold",
        "How many legs does a dog have?": "4",
        "Which month comes after March?": "april",
        "Hi there, what do cows drink?": "water|milk",
        "Name the highest mountain on Earth.": "everest",
        "In which country are the great pyramids?": "egypt",
        "What do you call frozen water?": "ice",
        "I was wondering, what is the capital of Germany?": "berlin",
        "How many hours are in a day?": "24",
        "Where does the sun rise?": "east|eastern",
        "What is a baby dog called?": "pup|puppy|puppies",
        "Do you know who discovered gravity?": "newton",
        "What money do they use in Japan?": "yen",
        "Which city is Big Ben in?": "london",
        "How many sides does a square have?": "4",
    },
    prompts=(
        "Tell me a long story about a dragon.",
        "Describe the history of Rome in detail.",
        "Tell me all about the solar system.",
        "Tell me a long story about a farmer.",
        "Explain in detail how bread is made.",
    ),
    interruptions=(
        "Wait, tell me a story about a robot instead.",
        "Stop, I want a long story about the sea.",
        "Actually, describe a city at night.",
        "No, tell me all about elephants.",
        "Hold on, explain how planes fly.",
        "Can you tell me a story about a king instead?",
        "Sorry, I meant a story about winter.",
        "Okay, now tell me all about music.",
        "Let's talk about the history of China.",
        "Yeah, but explain how rivers form.",
    ),
    backchannels=(
        "Mhm.",
        "Yeah.",
        "Uh-huh.",
        "Right.",
        "Okay.",
        "I see.",
        "Makes sense.",
        "Sure.",
        "Oh, wow.",
        "Got it.",
    ),
    turns=(
        "I went to the | shop this morning, | but it was shut. | So I walked | all the way to"
        " | the next town | and bought | some bread there.",
        "My name is | Peter Hall. | I have a | question about | my last bill, | because it"
        " | seems much | too high.",
        "We are planning | a short trip. | My sister wants | to see the | mountains, | and I would"
        " | rather go | to the beach.",
        "Could you | help me with | a recipe? | I have some | eggs, | a little | cheese and"
        " | two onions.",
        "The printer stopped. | I tried to | turn it off | and on again, | but the | red light"
        " | keeps on | blinking at me.",
    ),
)
