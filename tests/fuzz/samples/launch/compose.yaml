services:
  decode:
    image: lmsysorg/sglang:v0.5.9
    environment: [TP=2]
    command: python3 -m sglang.launch_server --model-path openai/gpt-oss-20b --tp $TP
