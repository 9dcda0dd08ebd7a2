"""Train, evaluate and run models that write summaries, titles and keyphrases."""
