"""Long chats with questions about their past. Facts and questions are model-written.

Each fact is told once, by either side, among small talk that uses many of the same words and has
rare ones of its own, so that a fact does not stand out until it is asked about. A question names
the lines that answer it. Some share no word with those lines, as happens in real chats.
"""

import random
from typing import NamedTuple

# The lines of one exchange, the user's first; "*" marks evidence. Then a question after "=>".
_ENGLISH = """
*We adopted a greyhound on Saturday! He's called Biscuit and he's scared of the stairs. | Aw, congratulations! => What is the name of my greyhound?
I finally went to that pottery class. | Nice, what did you make? | *A lopsided blue bowl, and I'm giving it to my aunt. => What did I make in pottery class?
How was your trip to Portugal? | *Lovely. We stayed at the Casa Azul in Porto and ate far too many pastries. => Which hotel did you stay at in Portugal?
*My sister Ilse is getting married on the 14th of June, in a barn near Ghent. | How exciting! => When is my sister's wedding?
*The doctor says I'm allergic to walnuts, so no more of that cake for me. | Oh no, be careful. => What food allergies do I have?
*I bought a second-hand cello last week, though I can't play a note yet. | That's brave! => Which instrument did I buy?
Guess what I did on Sunday. | Tell me! | *I ran my first half marathon, in two hours and eleven minutes. => How long did my half marathon take?
Any news on the job? | *Yes! I start at the harbour museum in March, cataloguing old maps. => Where will you be working from March?
*My grandmother taught me to knit when I was seven, on her farm in Donegal. | What a memory. => Who taught me knitting?
*We're painting the nursery a pale green, since the baby is due in October. | So soothing. => What colour did we choose for the nursery?
*I've been reading The Left Hand of Darkness for my book club and can't put it down. | A classic. => Which novel was my book club reading?
*Our landlord is raising the rent to 1,450 a month from January. | Ouch, that's steep. => How much will the rent be next year?
What do you do to unwind? | *Mostly birdwatching at the reservoir. I saw a kingfisher yesterday. => How do you like to relax?
*My son Tomas broke his wrist falling off the climbing frame. | Poor thing! => How did Tomas get injured?
*I volunteer at the food bank on Thursday evenings, sorting tins. | Good for you. => On which day am I volunteering?
*I sold the old Volvo and I'm cycling everywhere now. | Your legs will thank you. => What happened to my car?
*I planted tomatoes and basil on the balcony. | Yum. || *The courgettes that I planted in May have taken over. | They do that. => What have I planted?
*We went camping in the Cairngorms and it rained all week. | Typical! || *Last month we camped on the beach at Tiree. | Brr. => Where have we camped?
*I'm learning Japanese, twenty minutes every morning on the train. | Ganbatte! => Which language am I studying?
Did the interview go well? | *They asked me to design a lift scheduler and I froze, but they still offered me the post. => What were you asked at the interview?
*My favourite film is still Spirited Away, I watch it every winter. | Mine too, nearly. => What's my favorite movie?
*The wifi password at the cabin is otter-lantern-42, in case I forget. | Noted. => What was the cabin's wifi password again?
*My thesis is about how bees navigate under cloud. | Fascinating. => What is the topic of my thesis?
*I quit coffee in February because of the headaches. | That takes willpower. => Why did I stop drinking coffee?
I need a present for my dad. | *How about a fountain pen? You said he writes letters. | Perfect. => What gift did you suggest for my dad?
*Our choir sang Fauré's Requiem at the cathedral on Friday. | I wish I'd heard it. => What piece did the choir perform?
*I grew up in Tromsø and moved here when I was nineteen. | Quite a change. => Where am I from originally?
*The physio gave me three stretches for my knee and banned squats until spring. | Sensible. => Which exercise am I not allowed to do for my knee?
*We lost the pub quiz by one point, on a question about Uruguay. | So close! => Why did we lose the quiz?
*I've started a podcast about lighthouses with my neighbour Priya. | I'll subscribe. => Who do I record the podcast with?
*My flight to Osaka leaves at 6:40 on the 3rd. | Early start. || *The airline moved my Osaka flight to 9:15. | Better! => What time is my flight to Osaka?
*I baked a sourdough with rosemary for the school fair and it sold out. | Well done. => What did I bring to the school fair?
Have you tried any new sports? | *Fencing! The sabre is my weapon, and I've got bruises to prove it. => What new sport did you take up?
*My manager, Odile, is retiring, and I've been asked to lead the team. | Big step. => Who is retiring at work?
*I got a tattoo of a swallow on my ankle, in memory of my mum. | That's touching. => What does my tattoo stand for?
*We're saving up for a narrowboat, about eight thousand so far. | A floating home! => How much have we saved for the narrowboat?
*The children won a goldfish at the funfair and named it Admiral. | Ha! => What did the kids call their fish?
*I fixed the dripping tap myself with a new washer. | Handy! => What did I repair at home?
*I took photographs of the eclipse from the roof of the library. | Wow. => Where did I photograph the eclipse from?
*Marek and I have been friends since we shared a locker at twelve. | That's rare. => How did I meet Marek?
"""  # noqa: E501
_CHINESE = """
*我上个月领养了一只橘猫，给它起名叫团子。 | 真可爱！ => 我的猫叫什么名字？
*我妹妹明年五月在杭州结婚，让我当伴娘。 | 恭喜她！ => 我妹妹的婚礼在哪里办？
*医生说我对芒果过敏，以后不能吃了。 | 那要小心。 => 我对什么过敏？
你最近在学什么乐器？ | *古筝，每周三晚上去上课。 => 你学的乐器是哪一种？
*房东说从一月起房租涨到四千二。 | 涨得不少。 => 房租涨到多少了？
*我周日跑完了第一个半程马拉松，用了两小时十一分。 | 厉害！ => 我马拉松跑了多久？
*我把旧车卖了，现在每天骑自行车上班。 | 很健康。 => 我现在怎么上班？
*我的毕业论文写的是蜜蜂怎样辨认方向。 | 有意思。 => 我的论文题目是关于什么的？
*我儿子从滑梯上摔下来，手腕骨折了。 | 太心疼了。 => 我儿子是怎么受伤的？
*我在阳台上种了番茄和薄荷。 | 不错。 => 我在阳台种了什么？
*我从小在哈尔滨长大，十九岁才搬来这里。 | 变化真大。 => 我的老家是哪里？
*去大阪的航班改到早上九点一刻了。 | 好的。 => 我去大阪的航班几点起飞？
"""


class _Language(NamedTuple):
    facts: str
    topics: str
    remarks: str
    replies: str
    unrelated: str
    # A sentence with a made-up name and a number, and the syllables of such names.
    detail: str
    syllables: str


_LANGUAGES = {
    "English": _Language(
        _ENGLISH,
        "work|the school run|my sister|the kids|the garden|the rent|that film|the book club|the car"
        "|my dad|the trip|dinner|the weather|the team|my knee|the class|coffee|the neighbours"
        "|the train|the wedding|the house|my friends|reading|running|the flight|the doctor|sport",
        "I keep thinking about {0} lately, and it makes {1} feel like a lot to take on."
        "|It's been a long week with {0}, but at least I had some time for {1} on Sunday."
        "|Honestly {0} went better than I thought. Next I need to sort out {1}."
        "|I was talking to a friend about {0} and we ended up laughing about {1} for an hour."
        "|No real news on {0}. I'm trying to make more room for {1} this month."
        "|Some days I love {0} and some days I'd happily swap it for {1}.",
        "That sounds like a lot. Taking {0} one day at a time might help, and {1} can wait."
        "|I'm glad to hear it! How do you feel about {0} now, compared with {1}?"
        "|It's good that you make time for {0}. People often find that {1} gets easier too."
        "|I know what you mean about {0}. What would you like to happen with {1}?",
        "Thanks!|ok, go on|What is the boiling point of tungsten?|Write a haiku about volcanoes."
        "|How do I reverse a linked list in Haskell?|Who painted the Sistine Chapel ceiling?"
        "|Explain quantum entanglement to a beginner.|Good night, talk soon.",
        "{0} from {1} said so too, on the {2}th.",
        "ka lo mi ren tu vas zo pel dri nu sha gor",
    ),
    "Chinese": _Language(
        _CHINESE,
        "工作|孩子上学|妹妹|房子|天气|晚饭|电影|看书|跑步|出差|邻居|医生|上班|朋友|周末的安排",
        "最近总在想{0}的事，感觉{1}也顾不上了。|这周因为{0}特别忙，不过还是抽空想了想{1}。"
        "|说实话{0}比我想的顺利，接下来要处理{1}。|今天和朋友聊到{0}，后来又说起了{1}。",
        "听起来不容易，{0}可以慢慢来，{1}先放一放。|那太好了，你现在觉得{0}和{1}哪个更重要？"
        "|能为{0}留出时间很好，{1}也会慢慢变顺的。",
        "谢谢！|好的，继续|钨的沸点是多少？|写一首关于火山的诗。|量子纠缠是什么？",
        "{1}的{0}在{2}号也这么说。",
        "赵 钱 孙 李 吴 郑 冯 陈 褚 卫 蒋 沈 韩 杨 朱 秦",
    ),
}


class Question(NamedTuple):
    text: str
    evidence: list[str]


class LongChat(NamedTuple):
    messages: list[dict[str, str]]
    questions: list[Question]
    # Messages that concern nothing in the chat.
    unrelated: list[str]


def long_chat(language: str = "English", length: int = 600, seed: int = 0) -> LongChat:
    """It has about that many messages, and ends with the model's."""
    words, rng = _LANGUAGES[language], random.Random(seed)
    exchanges, questions = [], []
    for row in words.facts.strip().splitlines():
        told, question = row.split(" => ")
        own = [each.split(" | ") for each in told.split(" || ")]
        evidence = [line[1:] for lines in own for line in lines if line.startswith("*")]
        questions.append(Question(question, evidence))
        exchanges += [[line.removeprefix("*") for line in lines] for lines in own]

    def small_talk(templates: str) -> str:
        topics = words.topics.split("|")
        sentences = rng.sample(templates.split("|"), 1)
        names = ("".join(rng.choices(words.syllables.split(), k=3)).title() for _ in range(2))
        detail = words.detail.format(*names, rng.randint(4, 20))
        return " ".join([*(each.format(*rng.sample(topics, 2)) for each in sentences), detail])

    for lines in exchanges:
        lines[:0] = [small_talk(words.remarks)] * rng.randint(0, 1)
        lines += [small_talk(words.replies)] * (len(lines) % 2)
    while 2 * len(exchanges) < length:
        talk = [small_talk(words.remarks), small_talk(words.replies)]
        exchanges.insert(rng.randint(0, len(exchanges)), talk)
    said = ["Hello!", "Hi!", *(line for lines in exchanges for line in lines)]
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    return LongChat(messages, questions, words.unrelated.split("|"))
