"""The cases behind the published figures. Tuning on them would spoil those."""

from load.conversation.cases import CaseSet

CASES = CaseSet(
    voices=("bryce", "norman", "cori"),
    backchannel_voices=("bryce", "cori"),
    questions={
        "What's the capital of Italy?": "rome",
        "How many months make up a year?": "12",
        "Which planet is known as the red planet?": "mars",
        "Who painted the Mona Lisa?": "leonardo|vinci",
        "What do bees make?": "honey",
        "Name the biggest ocean in the world.": "pacific",
        "What is five plus three?": "8",
        "Which day comes right after Monday?": "tuesday",
        "What color is fresh grass?": "green",
        "Could you give me the capital of Japan?": "tokyo",
        "How many legs does a spider have?": "8",
        "Which language is spoken in Brazil?": "portuguese",
        "Who was the first American president?": "washington",
        "Give me the opposite of heavy.": "light|lighter|lightweight",
        "Which is the tallest animal?": "giraffes?",
        "Quick question, where is the Eiffel Tower?": "paris|france",
        "How many minutes are in one hour?": "60",
        "What gas do people need to breathe?": "oxygen",
        "Which continent is Kenya in?": "africa",
        "What do we call a young cat?": "kittens?",
        "Remind me which season follows summer.": "autumn|fall",
        "How many wheels are on a bicycle?": "2",
        "What's the closest star to our planet?": "sun|proxima",
        "Which country do kangaroos come from?": "australia",
        "Who was the first man on the moon?": "armstrong",
        "What is ten minus four?": "6",
        "I'd like to know the capital of Russia.": "moscow",
        "What fruit is wine made from?": "grapes?",
        "Which organ pumps the blood?": "heart",
        "What's the first month of the year?": "january",
        "How many corners does a triangle have?": "3",
        "What color do blue and yellow make?": "green",
        "Please name the longest river in Africa.": "nile",
        "Which animal gives us wool?": "sheep",
        "Who wrote the Harry Potter books?": "rowling",
        "What do pandas mostly eat?": "bamboo",
        "Okay, and what's the capital of Greece?": "athens",
        "Which city has the Statue of Liberty?": "new york",
        "What does a caterpillar turn into?": "butterfly|butterflies|moth",
        "How many letters are in the English alphabet?": "26",
    },
    prompts=(
        "Give me a long tale about a pirate.",
        "Walk me through the history of Egypt.",
        "I'd love a long story about a wizard.",
        "Give me a long description of a forest.",
        "Make up a long tale about two sisters.",
        "Teach me everything about volcanoes.",
    ),
    interruptions=(
        "Hang on, give me a tale about a fox.",
        "Excuse me, how do trains work?",
        "That's enough, describe a desert for me.",
        "I'd rather hear a story about a ghost.",
        "Never mind, teach me about whales.",
        "What about the history of India?",
        "Forget that, make up a tale about a baker.",
        "Right, but how is paper made?",
        "Please switch to a story about a horse.",
        "One moment, describe a busy market.",
        "Could we do a fairy tale instead?",
        "Hey, teach me about the weather.",
        "Not that one, give me a detective story.",
        "Before you go on, explain how bees live.",
        "Skip this, and describe an old castle.",
        "I changed my mind, talk about dinosaurs.",
        "Oh, and how do computers work?",
        "Pardon me, I wanted a tale about a soldier.",
        "Why don't you describe a thunderstorm?",
        "Just a second, teach me about Mozart.",
    ),
    # The common ones are in both sets, because a language has only so many.
    backchannels=(
        "Mhm.",
        "Okay.",
        "Uh-huh.",
        "Yeah, yeah.",
        "I see.",
        "Right.",
        "That makes sense.",
        "Yep.",
        "Oh, okay.",
        "All right.",
        "Yeah.",
        "Interesting.",
    ),
    turns=(
        "I'm calling about | an order I | placed last week. | It was a | blue jacket, | and they"
        " | sent me | the wrong size.",
        "Our neighbor has | a large dog. | It barks at | night, | so we | can't sleep,"
        " | and I don't | know what to do.",
        "I need to | book a table | for Friday. | There will be | six of us, | including my"
        " | uncle, who | doesn't eat meat.",
        "Yesterday my | car made | a strange noise. | It started | when I | turned left,"
        " | and then it | went away again.",
        "Can you | suggest a | good book? | I usually | like novels | about the | past, or"
        " | maybe a mystery.",
        "My daughter is | learning the | piano. | She practices | every day, | although her"
        " | teacher says | she plays too fast.",
        "I lost my keys. | I think I | left them | on the | early bus, | or perhaps | in the"
        " | office kitchen.",
        "The garden looks | rather sad. | We planted | roses and | some beans, | but after"
        " | the storm | nothing has grown.",
        "I'd like to | change my | flight to | Boston. | The meeting | was moved, | so now I"
        " | must leave on Sunday.",
        "When I was | a child, | we lived | near a | small lake. | Every summer | my brother and"
        " | I went fishing.",
        "What would be | the best way | to get from | the station | to the | museum, | if it's"
        " | raining hard?",
        "My phone is | very slow. | I deleted | some photos | and a few | games, | yet it still"
        " | takes ages to start.",
        "I have an | interview on | Thursday, | and I'm | a bit nervous. | They want | someone who"
        " | can speak French.",
        "We just moved | into a | new flat. | The heating | works, | except in | the back"
        " | bedroom upstairs.",
        "Last night I | tried to bake | a cake. | It came out | flat and | dry, | even though"
        " | I followed the steps.",
    ),
)
