"""Visual search: query images, rounds, relevance judgments, results, saliency maps and saved searches."""
