"""What flows through feedline: datasets, samples, batches of columns, pictures and their plans."""
