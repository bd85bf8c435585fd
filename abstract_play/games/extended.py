from abstract_play.games.search import FastSearch as ExtendedSearch
