"""Words that say nothing about a subject, and forms that no stemmer joins.

Ranking needs none of this, since a frequent word weighs little in any language. But questions are
made of words that statements seldom use, and so would seem rare.
"""

_COMMON = """
a about above after again ago ah all also am an and any anything are aren as at be because been
before being below between both but by can cannot could couldn did didn do does doesn doing don done
down during each either else ever few for from further get gets getting go got had hadn has hasn
have haven having he hello her here hers herself hey hi him himself his hmm how i if in into is isn
it its itself just let ll many me might more most much must my myself no nor not now of off oh ok
okay on once only or other our ours out over own please re really same shall she should shouldn so
some something such sure than thank thanks that the their theirs them themselves then there these
they this those through to too under until up us ve very was wasn we were weren what when where
which while who whom whose why will with would wouldn yeah yes yet you your yours yourself

remind remember recall mention mentioned tell told say said earlier kind

der das den dem ein eine einen ist und ich du wir mein meine wie wo wann wer welche welcher warum
bitte danke le la les un une des de est et je tu nous vous mon ma mes que qui quoi quel quelle où
quand pourquoi merci oui el los las una es en mi qué cuál cómo dónde cuándo quién por gracias sí
что как где когда кто какой какая какое почему это мой моя мне мы ты вы на не да спасибо
"""
COMMON_WORDS = frozenset(_COMMON.split())

COMMON_CHARACTERS = (
    "的了吗嗎呢吧啊呀是我你您他她它们們这這那什么麼怎哪谁誰在有和就都也还還个個请請谢謝好"
)

_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought,
catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank drunk,
drive drove driven, eat ate eaten, fall fell fallen, feel felt, find found, fly flew flown,
foot feet, forget forgot forgotten, give gave given, go went gone, grow grew grown, hear heard,
hold held, keep kept, know knew known, lead led, lose lost, make made, man men, meet met,
mouse mice, pay paid, person people, ride rode ridden, run ran, see saw seen, sell sold, send sent,
sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, steal stole stolen,
swim swam swum, take took taken, teach taught, think thought, throw threw thrown, tooth teeth,
wear wore worn, win won, woman women, write wrote written
"""
IRREGULAR_FORMS = {
    form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms
}
