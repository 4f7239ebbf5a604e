"""The engine's fixed phrases in other languages than English. They are model-written.

`unable` is said in place of an answer, when neither a model nor a backend can give one. In a
call that allows English, `english` follows it.
"""

TRANSLATIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "es": {
        "english": ("Solo hablo inglés.",),
        "holding": ("Un momento.", "A ver.", "Un segundo.", "Ya voy."),
        "waiting": (
            "Sigo trabajando en eso.",
            "Perdón, esto está tardando un poco.",
            "Todavía no tengo la respuesta.",
            "Sigo en ello, gracias por esperar.",
        ),
        "failed": (
            "Lo siento, no he podido terminar eso.",
            "Lo siento, algo ha fallado de mi lado.",
            "Perdón, he tenido un problema con eso.",
        ),
        "unable": (
            "Lo siento, no puedo ayudarle en español.",
            "Perdón, por ahora no puedo responder en español.",
        ),
    },
    "de": {
        "english": ("Ich spreche Englisch.",),
        "holding": ("Einen Moment.", "Augenblick."),
        "waiting": ("Ich bin noch dabei.", "Das dauert leider etwas."),
        "failed": ("Das hat leider nicht geklappt.",),
        "unable": ("In diesem Gespräch kann ich Ihnen leider nicht auf Deutsch helfen.",),
    },
    "fr": {
        "english": ("Je parle anglais.",),
        "holding": ("Un instant.", "Une seconde."),
        "waiting": ("Je m'en occupe toujours.", "Désolé, cela prend un peu de temps."),
        "failed": ("Désolé, je n'ai pas pu terminer.",),
        "unable": ("Désolé, je ne peux pas vous aider en français pendant cet appel.",),
    },
    "it": {
        "english": ("Posso aiutarla in inglese.",),
        "holding": ("Un momento.", "Un attimo."),
        "waiting": ("Ci sto ancora lavorando.", "Mi scusi, ci vuole un po' di tempo."),
        "failed": ("Mi dispiace, qualcosa non ha funzionato.",),
        "unable": ("Mi dispiace, in questa chiamata non posso aiutarla in italiano.",),
    },
    "pt": {
        "english": ("Posso ajudar em inglês.",),
        "holding": ("Um momento.", "Um instante."),
        "waiting": ("Ainda estou tratando disso.", "Desculpe, isto está demorando um pouco."),
        "failed": ("Desculpe, não consegui terminar isso.",),
        "unable": ("Desculpe, nesta chamada não posso ajudar em português.",),
    },
}
