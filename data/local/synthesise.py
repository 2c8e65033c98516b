"""Generates the demo's text, lexicon and audio in the working directory. Needs espeak-ng and sox."""

import gzip
import random
import subprocess
from pathlib import Path

# Each sentence keeps to one topic, one number and one gender from its start to its end, and the topics'
# words rhyme with each other. So a model that remembers more than three words has errors to remove.
TOPICS = [
    {
        "person": "farmer shepherd miller grower",
        "thing": "goat cow lamb hen seed rake cart pail sack mare",
        "place": "barn field mill shed pen yard",
        "verb": "feed weigh plant pick herd rake",
        "quality": "fat tame ripe brown wet young",
    },
    {
        "person": "sailor skipper diver rower",
        "thing": "boat bow clam net reed hake chart sail jack flare",
        "place": "bay reef hull deck fen sound",
        "verb": "lead sway land kick steer take",
        "quality": "flat lame white drowned damp long",
    },
    {
        "person": "tailor weaver mender sewer",
        "thing": "coat gown hem pin bead cape shirt veil tack pair",
        "place": "store stall hall shop den lane",
        "verb": "need lay mend stick wear make",
        "quality": "black plain tight round red strong",
    },
    {
        "person": "baker brewer waiter server",
        "thing": "oat bun ham pan bean cake tart ale snack pear",
        "place": "bar inn still hut tent market",
        "verb": "heat pay blend lick stir bake",
        "quality": "bad same light ground sweet warm",
    },
    {
        "person": "teacher writer reader scholar",
        "thing": "note vow plan pad deed fake part tale fact prayer",
        "place": "school class hill desk wing garden",
        "verb": "read say hand print learn shake",
        "quality": "sad vain right sound neat wrong",
    },
]
FILLERS = {
    "time": "today,tonight,at dawn,at noon,once more,all day,by night,in spring,last of all,every week",
    "aside": "as we all know,so they tell me,if it is dry,when the bell rings,"
    "for a small fee,with great care",
    "near": "in,near,by,behind,at,beyond",
    "count": "two,three,four,five,six,nine,ten,some,many,few",
    "modal": "will,may,can,must,might,should",
}
TEMPLATES = [
    "the {who} {near} the {place} {does} {count} {things} {time}",
    "{time} the {who} {aside} {does} the {quality} {thing} and {their} {thing}",
    "the {who} {modal} {verb} a {quality} {thing} {aside} and then {they} {does} {their} {things}",
    "{near} the {place} {aside} the {things} are {quality} but the {thing} is not",
    "{modal} the {who} {verb} the {thing} {time} or {verb} {count} {quality} {things}",
    "the {thing} {aside} {modal} be {quality} {time} like the {thing} {near} the {place}",
]
VOICES = {
    "train": "m1 m2 m3 m4 m5 f1 f2 f3 Andy Annie Denis Gene Lee Michael adam linda belinda paul steph john",
    "dev": "m6 f4 m8 steph2",
    "test": "m7 f5 edward Andrea",
}
UTTERANCES_A_VOICE = {"train": 30, "dev": 20, "test": 20}
LM_SENTENCES = {"train.txt.gz": 8000, "dev.txt": 500}
NOISE_VOLUME = (0.10, 0.22)
chance = random.Random(0)


def with_s(word: str) -> str:
    return word + ("es" if word.endswith(("s", "sh", "ch")) else "s")


def sentence() -> str:
    topic, plural, gender = chance.choice(TOPICS), chance.random() < 0.5, chance.randrange(2)

    def draw(kind: str) -> str:
        words = topic[kind].split() if kind in topic else FILLERS[kind].split(",")
        return chance.choices(words, [1 / (rank + 3) for rank in range(len(words))])[0]

    agreeing = {
        "who": lambda: with_s(draw("person")) if plural else draw("person"),
        "does": lambda: draw("verb") if plural else with_s(draw("verb")),
        "things": lambda: with_s(draw("thing")),
        "they": lambda: "they" if plural else ("he", "she")[gender],
        "their": lambda: "their" if plural else ("his", "her")[gender],
    }

    def fill(slot: str) -> str:
        return agreeing[slot]() if slot in agreeing else draw(slot)

    parts = chance.choice(TEMPLATES).split()
    return " ".join(fill(part[1:-1]) if part.startswith("{") else part for part in parts).upper()


def pronounce(word: str) -> list[str]:
    command = ["espeak-ng", "-q", "-x", "--sep= ", "-v", "en-us", word.lower()]
    phones = [phone.strip("',;_|") for phone in subprocess.check_output(command, text=True).split()]
    return [phone.replace("#", "h") for phone in phones if phone]  # Kaldi reserves the sign #


def speak(text: str, voice: str, path: Path) -> None:
    speed, pitch = str(chance.randint(165, 215)), str(chance.randint(35, 65))
    speech = subprocess.check_output(
        ["espeak-ng", "--stdout", "-v", f"en-us+{voice}", "-s", speed, "-p", pitch, text.lower()]
    )
    clean = path.with_name("clean.wav")
    to_16k = ["sox", "-V1", "-R", "-t", "wav", "-", "-r", "16000", clean, "pad", "0.15", "0", "norm", "-9"]
    subprocess.run(to_16k, input=speech, check=True)
    noise = f"|sox -R {clean} -p synth {chance.choice(['pinknoise', 'whitenoise'])}"
    volume = str(chance.uniform(*NOISE_VOLUME))
    subprocess.run(
        ["sox", "-V1", "-R", "-m", "-v", "1", clean, "-v", volume, noise, "-b", "16", path], check=True
    )


def write(path: str, lines: list[str]) -> None:
    data = "".join(f"{line}\n" for line in lines).encode()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(data, mtime=0) if path.endswith(".gz") else data)


def main() -> None:
    texts = {f"lm/{name}": [sentence() for _ in range(count)] for name, count in LM_SENTENCES.items()}
    for path, lines in texts.items():
        write(path, lines)
    words = sorted({word for line in texts["lm/train.txt.gz"] for word in line.split()})
    write("lm/vocab.txt", words)

    lexicon = {word: pronounce(word) for word in words}
    write("data/local/dict/lexicon.txt", ["<unk> SPN", *(" ".join([w, *lexicon[w]]) for w in words)])
    write("data/local/dict/nonsilence_phones.txt", sorted({p for phones in lexicon.values() for p in phones}))
    write("data/local/dict/silence_phones.txt", ["SIL", "SPN"])
    write("data/local/dict/optional_silence.txt", ["SIL"])

    Path("audio").mkdir(exist_ok=True)
    for name, voices in VOICES.items():
        said = {}
        for number, voice in enumerate(voices.split()):
            for index in range(UTTERANCES_A_VOICE[name]):
                key = f"{name}{number:02}-{index:02}"
                said[key] = sentence()
                speak(said[key], voice, Path(f"audio/{key}.wav"))
        write(f"data/{name}/text", [f"{key} {text}" for key, text in said.items()])
        write(f"data/{name}/utt2spk", [f"{key} {key.split('-')[0]}" for key in said])
        write(f"data/{name}/wav.scp", [f"{key} audio/{key}.wav" for key in said])


if __name__ == "__main__":
    main()
