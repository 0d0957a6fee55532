"""LEOPARD: episodes, generator and inner loop. Knows no spans and no labels."""
